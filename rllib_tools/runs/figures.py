"""Our names for the figures of an iteration, and RLlib's result keys for each.

A `*` stands for one key, which is a module's id in all but `incidents/*`.
"""

import functools
import re
from collections.abc import Iterable

# The mean return as RLlib reports it, which is over the latest 100 episodes.
REPORTED_RETURN = "rllib/return_mean"

# In each row, the new API stack's key comes first.
_OF_RUNNERS = {
    "return_mean": ("episode_return_mean", "episode_reward_mean"),
    "return_min": ("episode_return_min", "episode_reward_min"),
    "return_max": ("episode_return_max", "episode_reward_max"),
    "length_mean": ("episode_len_mean",),
    "length_min": ("episode_len_min",),
    "length_max": ("episode_len_max",),
    "count": ("num_episodes", "episodes_this_iter"),
    "count_lifetime": ("num_episodes_lifetime",),
    "success": ("episode_stats/success_rate",),
    "modules/*/return_mean": ("module_episode_returns_mean/*", "policy_reward_mean/*"),
}
_OF_LEARNERS = {
    "loss": ("total_loss",),
    "policy_loss": ("policy_loss", "actor_loss"),
    "value_loss": ("vf_loss", "qf_loss", "critic_loss"),
    "value_loss_unclipped": ("vf_loss_unclipped",),
    "explained_variance": ("vf_explained_var",),
    "q_mean": ("qf_mean", "mean_q"),
    "td_error": ("td_error_mean", "mean_td_error"),
    "entropy": ("entropy",),
    "entropy_coeff": ("curr_entropy_coeff", "entropy_coeff"),
    "kl": ("mean_kl_loss", "kl"),
    "kl_coeff": ("curr_kl_coeff", "cur_kl_coeff"),
    "learning_rate": ("default_optimizer_learning_rate", "policy_learning_rate", "cur_lr"),
    "critic_learning_rate": ("qf_learning_rate",),
    "alpha_learning_rate": ("alpha_learning_rate",),
    "alpha": ("alpha_value",),
    "log_prob": ("logps",),
    "target_entropy": ("target_entropy",),
    "steps_trained": ("num_module_steps_trained", "num_agent_steps_trained"),
}
_RUNNERS = ("env_runners/", "")
_LEARNERS = ("learners/*/", "info/learner/*/learner_stats/", "info/learner/*/")


def _under(prefixes: Iterable[str], keys: Iterable[str]) -> list[str]:
    return [prefix + key for key in keys for prefix in prefixes]


KEYS: dict[str, list[str]] = {
    "iteration": ["training_iteration"],
    "time": ["timestamp"],
    "env_steps": ["env_runners/num_env_steps_sampled_lifetime", "timesteps_total"],
    "iterations_since_restore": ["iterations_since_restore"],
    "incidents/*": ["incidents/*"],
    **{f"rllib/{name}": _under(_RUNNERS, keys) for name, keys in _OF_RUNNERS.items()},
    **{f"learner/*/{name}": _under(_LEARNERS, keys) for name, keys in _OF_LEARNERS.items()},
    **{
        f"evaluation/{name}": _under([f"evaluation/{each}" for each in _RUNNERS], _OF_RUNNERS[name])
        for name in ("return_mean", "count", "modules/*/return_mean")
    },
}


# RLlib's sums over all modules are under a key that starts with `__`.
_PATTERNS = [
    (re.compile(re.escape(key).replace(r"\*", "((?!__)[^/]+)")), name, rank)
    for name, keys in KEYS.items()
    for rank, key in enumerate(keys)
]


@functools.lru_cache(maxsize=64)
def names_for(keys: tuple[str, ...]) -> dict[str, str]:
    """For each figure that a result with these keys has, the key that holds it."""
    found = sorted(filter(None, map(_named, keys)), key=lambda each: -each[1])
    return {name: key for name, _, key in found}


@functools.lru_cache(maxsize=2**16)
def _named(key: str) -> tuple[str, int, str] | None:
    if key.endswith("policy_reward_mean/default_policy"):
        return None  # the old API stack reports that of a single agent too
    for pattern, name, rank in _PATTERNS:
        if match := pattern.fullmatch(key):
            return name.replace("*", "".join(match.groups())), rank, key
    return None
