"""See what your RLlib agent really did.

Names are imported when first used, so that reading episodes loads neither Ray nor torch.
"""

import importlib
from typing import TYPE_CHECKING

from rllib_tools.support.version import __version__ as __version__

if TYPE_CHECKING:  # a type checker reads these, and would take any name from `__getattr__`
    from rllib_tools.analysis.query.reader import read_episodes as read_episodes
    from rllib_tools.analysis.tables.frames import episodes_frame as episodes_frame
    from rllib_tools.analysis.tables.frames import steps_frame as steps_frame
    from rllib_tools.api.check import check as check
    from rllib_tools.api.compare import compare as compare
    from rllib_tools.api.evaluate import evaluate_checkpoint as evaluate_checkpoint
    from rllib_tools.api.evaluate import evaluate_policy as evaluate_policy
    from rllib_tools.api.hand_over import hand_over as hand_over
    from rllib_tools.api.replay import replay as replay
    from rllib_tools.api.report import report as report
    from rllib_tools.api.watch import watch as watch
    from rllib_tools.callbacks.hooks import Hooks as Hooks
    from rllib_tools.callbacks.log_episode_stats import LogEpisodeStats as LogEpisodeStats
    from rllib_tools.callbacks.log_per_env import LogPerEnv as LogPerEnv
    from rllib_tools.callbacks.log_results import LogResults as LogResults
    from rllib_tools.callbacks.record_incidents import RecordIncidents as RecordIncidents
    from rllib_tools.callbacks.save_best_checkpoint import SaveBestCheckpoint as SaveBestCheckpoint
    from rllib_tools.callbacks.stop_on_episode import StopOnEpisode as StopOnEpisode
    from rllib_tools.callbacks.stop_on_non_finite import StopOnNonFinite as StopOnNonFinite
    from rllib_tools.callbacks.stop_on_plateau import StopOnPlateau as StopOnPlateau
    from rllib_tools.callbacks.stop_on_threshold import StopOnThreshold as StopOnThreshold
    from rllib_tools.callbacks.trace_episode import TraceEpisode as TraceEpisode
    from rllib_tools.episodes.episode import Episode as Episode
    from rllib_tools.episodes.errors import EpisodeFileError as EpisodeFileError
    from rllib_tools.episodes.errors import EpisodeFileWarning as EpisodeFileWarning
    from rllib_tools.evaluation.function import RecordEvaluation as RecordEvaluation
    from rllib_tools.evaluation.shipping.loaded import load_policy as load_policy
    from rllib_tools.evaluation.writer import JsonlWriter as JsonlWriter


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
    "evaluate_checkpoint": "api.evaluate",
    "evaluate_policy": "api.evaluate",
    "hand_over": "api.hand_over",
    "load_policy": "evaluation.shipping.loaded",
    "read_episodes": "analysis.query.reader",
    "replay": "api.replay",
    "report": "api.report",
    "steps_frame": "analysis.tables.frames",
    "watch": "api.watch",
}

if not TYPE_CHECKING:
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
