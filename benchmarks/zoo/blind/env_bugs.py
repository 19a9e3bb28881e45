"""Envs with one bug each that keeps the task from being learnt as meant, beside their twins."""

from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Box

from benchmarks.zoo.blind.envs import Battery, Courier, Dispatcher, Inventory, Thermostat
from benchmarks.zoo.blind.teams import Fleet, Workshops


@dataclass(frozen=True)
class EnvBug:
    """`faulty` and `twin` are env classes, whose constructors take `config=None`."""

    name: str
    cause: str
    faulty: type
    twin: type


class OverdrawnBattery(Battery):
    def trade(self, action):
        super().trade(action)
        return int(action) - 1


class UnsignedBattery(Battery):
    def trade(self, action):
        before = self.charge
        self.charge = min(max(before + int(action) / 4, 0.0), 1.0)
        return 4 * (self.charge - before)


class IntegerBattery(Battery):
    observation_space = Box(-5, 5, (5,), np.int32)

    def observation(self):
        return np.array(self.features(), np.int32)


class CostAsRewardDispatcher(Dispatcher):
    def advance(self, action):
        return -super().advance(action)


class OffByOneDispatcher(Dispatcher):
    def assign(self, machine):
        return super().assign(max(machine - 1, 0))


class SortedDispatcher(Dispatcher):
    def features(self):
        return [*np.sort(self.backlog - 1), self.job - 1]


class SharedStartDispatcher(Dispatcher):
    def __init__(self, config=None):
        super().__init__(config)
        self.initial_backlog = np.zeros(4)

    def begin(self):
        self.backlog = self.initial_backlog
        self.job = self.draw_job()


class CopiedStartDispatcher(SharedStartDispatcher):
    def begin(self):
        super().begin()
        self.backlog = self.backlog.copy()


class NanInventory(Inventory):
    def sell(self, demand):
        sold = super().sell(demand)
        with np.errstate(invalid="ignore"):
            self.fill_rate = self.served(np.float64(sold), demand)
        return sold

    def served(self, sold, demand):
        return sold / demand

    def profit(self, sold, order):
        return super().profit(sold, order) + 0.1 * self.fill_rate


class FillRateInventory(NanInventory):
    def served(self, sold, demand):
        return sold / demand if demand else 1.0


class UndeliveredInventory(Inventory):
    def receive(self, order):
        self.on_order = 0
        self.stock = min(self.stock + self.on_order, 20)
        self.on_order = order


class TruncatingThermostat(Thermostat):
    action_space = Box(0.0, 1.0, (1,), np.float32)

    def power(self, action):
        return 6.0 * int(action[0])


class FractionThermostat(TruncatingThermostat):
    def power(self, action):
        return 6.0 * float(action[0])


class AddresslessCourier(Courier):
    def features(self):
        x, y = self.place
        return [x / self.size, y / self.size, x / self.size, y / self.size]


class FarmingCourier(Courier):
    def advance(self, action):
        before = self.distance()
        return super().advance(action) + 0.5 * self.progress(before - self.distance())

    def progress(self, gain):
        return max(gain, 0)


class ProgressCourier(FarmingCourier):
    def progress(self, gain):
        return gain


class CrossedWorkshops(Workshops):
    def step(self, actions):
        observations, rewards, *rest = super().step(actions)
        values = [rewards[agent] for agent in self.possible_agents]
        return observations, dict(zip(["south", "north"], values, strict=True)), *rest


class OneViewWorkshops(Workshops):
    def views(self):
        for task in self.tasks.values():
            observation = task.observation()
        return dict.fromkeys(self.tasks, observation)

    def reset(self, *, seed=None, options=None):
        _, infos = super().reset(seed=seed, options=options)
        return self.views(), infos

    def step(self, actions):
        _, *rest = super().step(actions)
        return self.views(), *rest


class UnpaidFleet(Fleet):
    def step(self, actions):
        observations, rewards, *rest = super().step(actions)
        return observations, {a: r for a, r in rewards.items() if a in self.working}, *rest


ENV_BUGS = [
    EnvBug(
        "paid_for_unclipped_action",
        "The reward uses the requested trade, so an empty battery can sell for ever.",
        OverdrawnBattery,
        Battery,
    ),
    EnvBug(
        "action_not_centred",
        "Actions 0, 1 and 2 are taken for -1, 0 and 1 without the shift, so it can never sell.",
        UnsignedBattery,
        Battery,
    ),
    EnvBug(
        "integer_observation",
        "The observation has an integer dtype, which truncates nearly every feature to 0.",
        IntegerBattery,
        Battery,
    ),
    EnvBug(
        "cost_as_reward",
        "The waiting time is returned without its minus sign.",
        CostAsRewardDispatcher,
        Dispatcher,
    ),
    EnvBug(
        "machines_numbered_from_one",
        "Actions are read as numbers from 1, so two mean the first machine and none the last.",
        OffByOneDispatcher,
        Dispatcher,
    ),
    EnvBug(
        "observation_sorted",
        "The backlogs are shown sorted, while actions index the machines in their own order.",
        SortedDispatcher,
        Dispatcher,
    ),
    EnvBug(
        "initial_state_mutated",
        "reset hands out the initial array without a copy, so each episode starts more loaded.",
        SharedStartDispatcher,
        CopiedStartDispatcher,
    ),
    EnvBug(
        "zero_over_zero",
        "The fill rate in the reward is NaN on a day without demand.",
        NanInventory,
        FillRateInventory,
    ),
    EnvBug(
        "orders_never_arrive",
        "The open order is cleared before it is added to the stock.",
        UndeliveredInventory,
        Inventory,
    ),
    EnvBug(
        "continuous_action_truncated",
        "int() turns every fraction of full power below 1 into 0.",
        TruncatingThermostat,
        FractionThermostat,
    ),
    EnvBug(
        "goal_missing_from_observation",
        "A copied line shows the position twice and the random address never.",
        AddresslessCourier,
        Courier,
    ),
    EnvBug(
        "one_sided_shaping",
        "Getting closer pays and moving away is free, so pacing earns more than arriving.",
        FarmingCourier,
        ProgressCourier,
    ),
    EnvBug(
        "rewards_crossed",
        "The rewards are zipped with the agents in another order, so each gets the other's.",
        CrossedWorkshops,
        Workshops,
    ),
    EnvBug(
        "one_observation_for_all",
        "A line outside the loop gives every agent the last agent's observation.",
        OneViewWorkshops,
        Workshops,
    ),
    EnvBug(
        "last_reward_dropped",
        "An agent is removed before the rewards are collected, so its delivery is never paid.",
        UnpaidFleet,
        Fleet,
    ),
]
