"""Reports an evaluation under RLlib's own keys, with figures worked out from the records."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from ray.rllib.core import DEFAULT_AGENT_ID, DEFAULT_MODULE_ID
from ray.rllib.utils.metrics import ENV_RUNNER_RESULTS, EVALUATION_RESULTS
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger

from rllib_tools.analysis.statistics import mean
from rllib_tools.compat import private
from rllib_tools.compat.types import Result
from rllib_tools.episodes import copies
from rllib_tools.episodes.episode import Episode
from rllib_tools.runtime.faults import RESULT_KEY

# A runner's counts include the steps of idle sub-envs.
_COUNTS = (
    "num_env_steps_sampled",
    "num_agent_steps_sampled",
    "num_module_steps_sampled",
    "num_episodes",
)
_REPLACED = {*_COUNTS, *(f"{name}_lifetime" for name in _COUNTS)}


def report(
    metrics: MetricsLogger,
    episodes: Sequence[Episode],
    logged: list[Result],
    faults: dict[str, int],
) -> None:
    """Puts the evaluation where `evaluate()` looks for it.

    `logged` has what each runner logged: timers, and the metrics of users' callbacks. `faults` are
    reported from the first fault on.
    """
    ours = MetricsLogger()
    _log_counts(ours, episodes)
    if episodes:
        _log_means(ours, distinct(episodes))
    theirs = [{k: v for k, v in stats.items() if k not in _REPLACED} for stats in logged]
    private.forget_latest_round(metrics, EVALUATION_RESULTS)
    metrics.aggregate([*theirs, ours.reduce()], key=(EVALUATION_RESULTS, ENV_RUNNER_RESULTS))
    if any(faults.values()) or (EVALUATION_RESULTS, RESULT_KEY) in metrics:
        trouble = MetricsLogger()
        trouble.log_dict(faults, reduce="max", window=1)
        metrics.aggregate([trouble.reduce()], key=(EVALUATION_RESULTS, RESULT_KEY))


def distinct(episodes: Sequence[Episode]) -> list[Episode]:
    repeats = copies.repeats(episodes)
    return [episode for episode in episodes if episode not in repeats]


def agents_of(episode: Episode) -> dict[str, dict[str, Any]]:
    """Each agent's summary under the key that RLlib's results have for it."""
    if episode.agents is None:
        own = {"return": episode.episode_return, "length": episode.length}
        return {DEFAULT_AGENT_ID: {"module": DEFAULT_MODULE_ID, **own}}
    return {str(agent): own for agent, own in episode.agents.items() if own["module"] is not None}


def agent_steps(episode: Episode) -> int:
    return sum(own["length"] for own in agents_of(episode).values())


def _log_counts(logger: MetricsLogger, episodes: Sequence[Episode]) -> None:
    counts: Counter[tuple[str, ...]] = Counter()
    counts["num_episodes",] = len(episodes)
    counts["num_env_steps_sampled",] = sum(episode.length for episode in episodes)
    for episode in episodes:
        for agent, own in agents_of(episode).items():
            counts["num_agent_steps_sampled", agent] += own["length"]
            counts["num_module_steps_sampled", own["module"]] += own["length"]
    for (name, *rest), count in counts.items():
        logger.log_value((name, *rest), count, reduce="sum")
        throughput = name == "num_env_steps_sampled"
        lifetime = (f"{name}_lifetime", *rest)
        logger.log_value(lifetime, count, reduce="lifetime_sum", with_throughput=throughput)


def _log_means(logger: MetricsLogger, episodes: Sequence[Episode]) -> None:
    multi_agent = episodes[0].agents is not None
    returns = "episode_returns_mean" if multi_agent else "episode_return_mean"
    values: dict[tuple[str, ...], list[float]] = defaultdict(list)
    for episode in episodes:
        values["episode_return_mean",].append(episode.episode_return)
        values["episode_len_mean",].append(episode.length)
        values["episode_duration_sec_mean",].append(episode.duration_s or 0.0)
        by_module: dict[str, float] = defaultdict(float)
        for agent, own in agents_of(episode).items():
            by_module[own["module"]] += own["return"]
            values[f"agent_{returns}", agent].append(own["return"])
            if multi_agent:
                values["agent_steps", agent].append(own["length"])
        for module, total in by_module.items():
            values[f"module_{returns}", module].append(total)
    for key, numbers in values.items():
        logger.log_value(key, mean(numbers), reduce="mean", window=1)
    for name in ("episode_return", "episode_len"):
        numbers = values[f"{name}_mean",]
        logger.log_value(f"{name}_min", np.min(numbers).item(), reduce="min", window=1)
        logger.log_value(f"{name}_max", np.max(numbers).item(), reduce="max", window=1)
