"""The runs of the zoo.

Thresholds are set on the half "tuning". The half "held_out" has other faults, other sound runs
and other seeds, and "reseeded" repeats the first half with other seeds. The runs under "advice"
take a problem's advice.
"""

from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.zoo import envs
from benchmarks.zoo.configs import (
    NO_CLIP,
    appo,
    dqn,
    filtered,
    flattened,
    impala,
    ppo,
    sac,
    tuned_cartpole,
    tuned_pendulum,
    two_agents,
)

PENDULUM = "Pendulum-v1"
SMALL_REWARDS = {"name": PENDULUM, "reward_scale": 0.1}


@dataclass(frozen=True)
class Case:
    """One run. Its name starts with "sound", or with the check that it is about."""

    name: str
    iterations: int
    config: Callable[[], object]


def _fault(check, name, iterations, config):
    return Case(f"{check}-{name}", iterations, config)


def _evaluated_with(config, **env_config):
    return config.evaluation(evaluation_config={"env_config": env_config})


def _jumping_lr(steps):
    return [[0, 2e-3], [steps, 2e-3], [steps + 1, 0.5]]


TUNING = [
    Case("sound-ppo_cartpole", 20, ppo),
    _fault("not_finite", "observation", 15, lambda: ppo(envs.NanSensor)),
    _fault("env_raised", "step", 15, lambda: ppo(envs.ShortTable)),
    Case("sound-dqn_cartpole", 20, dqn),
    Case("sound-appo_cartpole", 20, appo),
    Case("sound-sac_inverted_pendulum", 25, sac),
    _fault("value_clipped", "pendulum", 20, lambda: ppo(PENDULUM)),
    _fault("entropy_collapsed", "ppo", 10, lambda: ppo(lr=0.3, use_kl_loss=False)),
    _fault("success_fell", "bonus", 10, lambda: ppo(envs.Walk, {"step_reward": 0.2})),
    _fault("observation_scale", "pressure", 10, lambda: ppo(envs.Pressure)),
    _fault("outside_space", "bounds", 5, lambda: ppo(envs.NarrowSpace)),
    _fault("constant_observation", "sensor", 5, lambda: ppo(envs.DeadSensor)),
    _fault("same_episodes", "seed", 5, lambda: ppo(envs.FixedSeed)),
    _fault("time_limit_terminates", "pendulum", 5, lambda: ppo(envs.DoneAtLimit, SMALL_REWARDS)),
    _fault("constant_reward", "mountain_car", 10, lambda: ppo("MountainCar-v0")),
    _fault("dominant_reward_term", "torque", 5, lambda: ppo(envs.CostlyTorque)),
    _fault("short_horizon", "cartpole", 5, lambda: ppo(envs.PaidAtEnd, gamma=0.5)),
    _fault(
        "value_diverged",
        "dqn",
        10,
        lambda: dqn(gamma=1.2, double_q=False, lr=0.02, target_network_update_freq=32),
    ),
    _fault(
        "actions_saturated",
        "ppo",
        10,
        lambda: ppo(envs.Changed, SMALL_REWARDS, lr=0.1, use_kl_loss=False),
    ),
    _fault("not_improving", "lr", 20, lambda: ppo(lr=1e-7)),
    _fault("return_fell", "lr", 22, lambda: ppo(lr=_jumping_lr(12_000))),
    _fault(
        "evaluation_gap",
        "env_config",
        15,
        lambda: _evaluated_with(ppo(envs.Swapped, {"after": 10**9}), after=0),
    ),
    Case("sound-ppo_pressure_filtered", 15, lambda: filtered(ppo(envs.Pressure))),
    Case("sound-ppo_frozen_lake", 25, lambda: flattened(ppo("FrozenLake-v1", lr=5e-3))),
    Case("sound-ppo_two_agents", 12, lambda: two_agents(ppo())),
]

HELD_OUT = [
    _fault("not_finite", "reward", 10, lambda: ppo(envs.LogOfZero)),
    _fault("env_raised", "reset", 10, lambda: appo(envs.FlakyReset)),
    _fault("outside_space", "degrees", 5, lambda: flattened(ppo(envs.Degrees))),
    _fault("observation_scale", "acrobot", 5, lambda: impala(envs.Milliradians)),
    _fault("constant_observation", "stale", 5, lambda: sac(envs.StaleObservation)),
    _fault("same_episodes", "start", 5, lambda: ppo(envs.FixedStart)),
    _fault("time_limit_terminates", "cartpole", 10, lambda: appo(envs.DoneAtLimit, {"limit": 60})),
    _fault("constant_reward", "zero", 5, lambda: dqn(envs.Changed, {"reward_scale": 0})),
    _fault("success_fell", "pit", 10, lambda: appo(envs.Walk, {"step_reward": -1, "pit": -1})),
    _fault("dominant_reward_term", "travel", 5, lambda: ppo(envs.LargeBonus)),
    _fault("short_horizon", "pendulum", 5, lambda: ppo(envs.PaidAtEnd, SMALL_REWARDS, gamma=0.9)),
    _fault("value_clipped", "cartpole", 15, lambda: ppo(envs.Changed, {"reward_scale": 100})),
    _fault("value_diverged", "sac", 10, lambda: sac(gamma=0.9, critic_lr=0.3, initial_alpha=1e3)),
    _fault("entropy_collapsed", "impala", 10, lambda: impala(lr=0.3, entropy_coeff=0.0)),
    _fault(
        "actions_saturated",
        "unnormalised",
        10,
        lambda: appo(envs.WeakMotor).environment(normalize_actions=False, clip_actions=True),
    ),
    _fault("not_improving", "ignored", 20, lambda: ppo(envs.IgnoredAction)),
    _fault("return_fell", "swapped", 20, lambda: ppo(envs.Swapped, {"after": 900}, lr=1e-3)),
    _fault("evaluation_gap", "greedy", 10, lambda: ppo(envs.SwitchedCorridor)),
    Case("sound-impala_cartpole", 20, impala),
    Case("sound-ppo_inverted_pendulum", 20, lambda: ppo("InvertedPendulum-v5")),
    Case("sound-ppo_blackjack", 12, lambda: flattened(ppo("Blackjack-v1"))),
    Case(
        "sound-ppo_fixed_horizon",
        15,
        lambda: ppo(envs.DoneAtLimit, {"limit": 100, "shows_time": True}),
    ),
    Case(
        "sound-ppo_minigrid",
        15,
        lambda: flattened(ppo(envs.MiniGridView, {"name": "MiniGrid-Empty-5x5-v0"}, lr=1e-3)),
    ),
    Case("sound-ppo_acrobot", 30, lambda: filtered(ppo("Acrobot-v1", vf_clip_param=NO_CLIP))),
    Case("sound-ppo_lunar_lander", 80, lambda: ppo("LunarLander-v3", vf_clip_param=NO_CLIP)),
    Case("sound-dqn_cartpole", 20, dqn),
    Case("sound-sac_inverted_pendulum", 25, sac),
    Case("sound-tuned_cartpole", 10, tuned_cartpole),
    Case("sound-tuned_pendulum", 130, tuned_pendulum),
]

ADVICE = [
    Case("not_finite", 10, lambda: ppo(envs.NanSensor, {"reach": 3})),
    Case("env_raised", 10, lambda: ppo(envs.ShortTable, {"size": 30})),
    Case("outside_space", 5, lambda: flattened(ppo(envs.Degrees, {"bound": 180}))),
    Case("observation_scale", 10, lambda: filtered(ppo(envs.Pressure))),
    Case("time_limit_terminates", 5, lambda: ppo(envs.Changed, SMALL_REWARDS)),
    Case("constant_reward", 5, lambda: dqn(envs.Changed)),
    Case("success_fell", 10, lambda: ppo(envs.Walk, {"step_reward": -0.02})),
    Case("value_clipped", 20, lambda: ppo(PENDULUM, vf_clip_param=NO_CLIP)),
    Case("value_diverged", 10, lambda: dqn(double_q=False)),
    Case("entropy_collapsed", 10, lambda: ppo(use_kl_loss=False, entropy_coeff=0.01)),
    Case("return_fell", 22, ppo),
]

# Each part with its cases, and the seed of the first. The others count on from there.
PARTS = {
    "tuning": (TUNING, 100),
    "held_out": (HELD_OUT, 200),
    "advice": (ADVICE, 100),
    "reseeded": (TUNING, 300),
}
