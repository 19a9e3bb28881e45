"""See what your RLlib agent really did.

Names are imported when first used, so that reading episodes loads neither Ray nor torch.
"""

import importlib
from typing import TYPE_CHECKING

from rllib_tools.support.version import __version__ as __version__

if TYPE_CHECKING:
    from rllib_tools.analysis.query.reader import read_episodes
    from rllib_tools.analysis.tables.frames import episodes_frame, steps_frame
    from rllib_tools.api.check import check
    from rllib_tools.api.compare import compare
    from rllib_tools.api.hand_over import hand_over
    from rllib_tools.api.replay import replay
    from rllib_tools.api.report import report
    from rllib_tools.api.watch import watch
    from rllib_tools.callbacks.hooks import Hooks
    from rllib_tools.callbacks.log_episode_stats import LogEpisodeStats
    from rllib_tools.callbacks.log_per_env import LogPerEnv
    from rllib_tools.callbacks.log_results import LogResults
    from rllib_tools.callbacks.record_incidents import RecordIncidents
    from rllib_tools.callbacks.save_best_checkpoint import SaveBestCheckpoint
    from rllib_tools.callbacks.stop_on_episode import StopOnEpisode
    from rllib_tools.callbacks.stop_on_non_finite import StopOnNonFinite
    from rllib_tools.callbacks.stop_on_plateau import StopOnPlateau
    from rllib_tools.callbacks.stop_on_threshold import StopOnThreshold
    from rllib_tools.callbacks.trace_episode import TraceEpisode
    from rllib_tools.episodes.episode import Episode
    from rllib_tools.episodes.errors import EpisodeFileError, EpisodeFileWarning
    from rllib_tools.evaluation.checkpoints.scoring import evaluate_checkpoint
    from rllib_tools.evaluation.function import RecordEvaluation
    from rllib_tools.evaluation.writer import JsonlWriter


__all__ = [
    "Episode",
    "EpisodeFileError",
    "EpisodeFileWarning",
    "Hooks",
    "JsonlWriter",
    "LogEpisodeStats",
    "LogPerEnv",
    "LogResults",
    "RecordEvaluation",
    "RecordIncidents",
    "SaveBestCheckpoint",
    "StopOnEpisode",
    "StopOnNonFinite",
    "StopOnPlateau",
    "StopOnThreshold",
    "TraceEpisode",
    "check",
    "compare",
    "episodes_frame",
    "evaluate_checkpoint",
    "hand_over",
    "read_episodes",
    "replay",
    "report",
    "steps_frame",
    "watch",
]

_HOMES = {
    "Episode": "episodes.episode",
    "EpisodeFileError": "episodes.errors",
    "EpisodeFileWarning": "episodes.errors",
    "Hooks": "callbacks.hooks",
    "JsonlWriter": "evaluation.writer",
    "LogEpisodeStats": "callbacks.log_episode_stats",
    "LogPerEnv": "callbacks.log_per_env",
    "LogResults": "callbacks.log_results",
    "RecordEvaluation": "evaluation.function",
    "RecordIncidents": "callbacks.record_incidents",
    "SaveBestCheckpoint": "callbacks.save_best_checkpoint",
    "StopOnEpisode": "callbacks.stop_on_episode",
    "StopOnNonFinite": "callbacks.stop_on_non_finite",
    "StopOnPlateau": "callbacks.stop_on_plateau",
    "StopOnThreshold": "callbacks.stop_on_threshold",
    "TraceEpisode": "callbacks.trace_episode",
    "check": "api.check",
    "compare": "api.compare",
    "episodes_frame": "analysis.tables.frames",
    "evaluate_checkpoint": "evaluation.checkpoints.scoring",
    "hand_over": "api.hand_over",
    "read_episodes": "analysis.query.reader",
    "replay": "api.replay",
    "report": "api.report",
    "steps_frame": "analysis.tables.frames",
    "watch": "api.watch",
}

if not TYPE_CHECKING:  # or a type checker would accept any misspelt name

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
