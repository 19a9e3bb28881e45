"""Multi-agent tasks without bugs."""

from ray.rllib.env.multi_agent_env import MultiAgentEnv

from benchmarks.zoo.blind.envs import Courier, Dispatcher, Thermostat


class Team(MultiAgentEnv):
    """Agents that each work on a task of their own, and leave when it ends."""

    members = ()

    def __init__(self, config=None):
        super().__init__()
        self.tasks = {agent: task(config) for agent, task in self.members}
        self.possible_agents = list(self.tasks)
        self.agents = list(self.tasks)
        self.observation_spaces = {a: task.observation_space for a, task in self.tasks.items()}
        self.action_spaces = {a: task.action_space for a, task in self.tasks.items()}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.agents = list(self.tasks)
        self.working = set(self.tasks)
        seeds = {agent: int(self.np_random.integers(2**31)) for agent in self.tasks}
        return {a: task.reset(seed=seeds[a])[0] for a, task in self.tasks.items()}, {}

    def step(self, actions):
        observations, rewards, terminated, truncated = {}, {}, {}, {}
        for agent, action in actions.items():
            outcome = self.tasks[agent].step(action)
            observations[agent], rewards[agent], terminated[agent], truncated[agent], _ = outcome
            if terminated[agent] or truncated[agent]:
                self.working.discard(agent)
        over, timed_out = not self.working, any(truncated.values())
        terminated["__all__"], truncated["__all__"] = over and not timed_out, over and timed_out
        return observations, rewards, terminated, truncated, {}


class Cooler(Thermostat):
    """Holds a room at its setpoint in summer. It sees only how far off the room is."""

    def begin(self):
        super().begin()
        self.outside += 30

    def features(self):
        return [(self.room - self.setpoint) / 3, 0.0, 0.0]

    def advance(self, action):
        self.room -= 1.2 * self.power(action)
        return super().advance(action)


class Heater(Thermostat):
    """Holds a room at its setpoint in winter. It sees only how far off the room is."""

    def features(self):
        return [(self.room - self.setpoint) / 3, 0.0, 0.0]


class Van(Courier):
    """A courier that drives for free."""

    step_cost = 0.0


class Climate(Team):
    """A heater and a cooler, which must answer the same observation in opposite ways."""

    members = (("heater_0", Heater), ("cooler_0", Cooler))


class Workshops(Team):
    """Two dispatchers."""

    members = (("north", Dispatcher), ("south", Dispatcher))


class Fleet(Team):
    """Two couriers, which are paid for deliveries alone."""

    members = (("van_0", Van), ("van_1", Van))
