"""Runs without a bug that do something unusual on purpose."""

from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.zoo.blind import sound_envs, sound_parts
from benchmarks.zoo.blind.connectors import ScaleRewards
from benchmarks.zoo.blind.envs import Courier, Dispatcher, MaskedDispatcher
from benchmarks.zoo.blind.modules import ActorCritic, Masked
from benchmarks.zoo.blind.setups import custom, relearning, team
from benchmarks.zoo.configs import appo, dqn, flattened, impala, ppo, sac


@dataclass(frozen=True)
class Sound:
    """`config` takes no arguments and returns an AlgorithmConfig."""

    name: str
    why_unusual: str
    iterations: int
    config: Callable


def _against_fixed_opponent():
    config = team(sound_envs.Nim, ["first", "second"])
    return config.multi_agent(policies_to_train=["first"])


SOUND = [
    Sound(
        "curriculum",
        "A callback makes the task harder twice, and the return drops each time.",
        15,
        lambda: ppo(sound_envs.GrowingYard, gamma=0.9).callbacks(sound_parts.Curriculum),
    ),
    Sound(
        "fading_shaping",
        "A shaping bonus fades out, so the return falls while the policy gets better.",
        12,
        lambda: ppo(sound_envs.ShapedCourier, gamma=0.9),
    ),
    Sound(
        "settled_at_the_end",
        "The only reward is in the last step of a fixed horizon, and gamma and lambda are 1.",
        20,
        lambda: ppo(sound_envs.SettledBattery, gamma=1.0, lambda_=1.0),
    ),
    Sound(
        "continuing_task",
        "No episode ever ends, so there is no episode return.",
        12,
        lambda: appo(sound_envs.EndlessDispatcher, gamma=0.8),
    ),
    Sound(
        "padded_observation",
        "Most features are constant, since the observation is padded to fit larger sites.",
        10,
        lambda: flattened(ppo(sound_envs.PaddedDispatcher, gamma=0.8)),
    ),
    Sound(
        "contextual_bandit",
        "Every episode lasts one step, gamma is 0, and the last observation equals the first.",
        7,
        lambda: dqn(sound_envs.Pricing, gamma=0.0, n_step=1, epsilon=[[0, 1.0], [3000, 0.05]]),
    ),
    Sound(
        "bang_bang_control",
        "The best action is always at a bound, and actions have no effect on the next state.",
        10,
        lambda: sac(sound_envs.Pump, gamma=0.5, n_step=1),
    ),
    Sound(
        "rewards_scaled_in_learner",
        "Returns are in the thousands with vf_clip_param at 10, but a connector scales them down.",
        10,
        lambda: relearning(ppo(sound_envs.ThermostatInCents, gamma=0.9), ScaleRewards),
    ),
    Sound(
        "novelty_bonus",
        "The learner trains on rewards that differ from the env's by an exploration bonus.",
        10,
        lambda: relearning(ppo(Courier, gamma=0.9), sound_parts.NoveltyBonus),
    ),
    Sound(
        "frozen_encoder",
        "Part of the module is frozen and never changes.",
        10,
        lambda: custom(sound_parts.FrozenEncoder, Dispatcher),
    ),
    Sound(
        "critic_warm_up",
        "The actor gets no gradient for three iterations, while the critic catches up.",
        12,
        lambda: custom(ActorCritic, Dispatcher).learners(learner_class=sound_parts.CriticWarmUp),
    ),
    Sound(
        "action_masking",
        "Logits of -1e9 rule out a different action at each step.",
        10,
        lambda: custom(Masked, MaskedDispatcher),
    ),
    Sound(
        "zero_sum_self_play",
        "One module plays both sides of a turn-based game, so the return is always exactly 0.",
        8,
        lambda: team(sound_envs.Nim, ["player"], lambda agent: "player"),
    ),
    Sound(
        "fixed_opponent",
        "One module is left untrained as an opponent, and its return falls throughout.",
        8,
        _against_fixed_opponent,
    ),
    Sound(
        "annealed_to_zero",
        "The learning rate and the entropy bonus reach 0 before the end, so the weights settle.",
        16,
        lambda: impala(
            Dispatcher,
            gamma=0.8,
            lr=[[0, 4e-3], [22_000, 0.0]],
            entropy_coeff=[[0, 0.05], [12_000, 0.0]],
        ),
    ),
]
