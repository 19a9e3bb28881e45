"""`watch`, which turns on everything that records a run."""

import dataclasses
from collections.abc import Callable
from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.utils import force_list

from rllib_tools.callbacks.audit import Audit
from rllib_tools.callbacks.base import Callback, Config
from rllib_tools.callbacks.log_episode_stats import LogEpisodeStats
from rllib_tools.callbacks.log_results import LogResults
from rllib_tools.callbacks.options import OutputSettings, is_kind_of, settings_of, with_options
from rllib_tools.callbacks.record_incidents import IncidentSettings, RecordIncidents
from rllib_tools.callbacks.save_best_checkpoint import SaveBestCheckpoint
from rllib_tools.callbacks.trace_episode import TraceEpisode
from rllib_tools.compat import patches, private
from rllib_tools.episodes.episode import Episode
from rllib_tools.evaluation.function import RecordEvaluation
from rllib_tools.evaluation.options import MAX_STEPS, check_settings
from rllib_tools.runtime.lifecycle import OLD_API_STACK
from rllib_tools.support.grids import choices, each_choice
from rllib_tools.support.log import logger
from rllib_tools.support.paths import PathLike

# The share of training's env steps that evaluations may take, where the user sets no interval.
EVALUATION_BUDGET = 0.02


def watch(
    config: Config,
    output_dir: "PathLike | None" = None,
    when: str | Callable[[Episode], object] | None = None,
) -> Config:
    """Adds recording to an `AlgorithmConfig`, for `check` and the other commands, and returns it.

    It attaches `TraceEpisode`, `LogEpisodeStats`, `LogResults`, `RecordIncidents` and
    `SaveBestCheckpoint`, and sets `RecordEvaluation(policy_outputs=True)`. It audits training,
    logs each problem once, and counts them in `check/num_problems`. Unless the config says
    otherwise, it evaluates greedily: early, then within a budget of env steps, and at `stop()`.
    Your own settings are kept, and a warning names each feature that they rule out. Callbacks
    that you set afterwards run beside these.

    Args:
        config: An `AlgorithmConfig`, which is changed in place.
        output_dir: Where to write, in place of the algorithm's logdir. It also applies to this
            package's callbacks and `RecordEvaluation` in the config, unless they have one.
        when: Also keeps training episodes that meet this condition, as for `RecordIncidents`.
    """
    if not isinstance(config, AlgorithmConfig):
        raise TypeError(
            f"watch takes an AlgorithmConfig such as PPOConfig(), not {config!r:.60}. Write: "
            "algorithm = watch(config).build_algo()"
        )
    if private.is_frozen(config):
        raise ValueError(
            "This config belongs to an algorithm that is already built. Watch it before that: "
            "algorithm = watch(config).build_algo(). To go on from an algorithm, build "
            "watch(algorithm.config.copy(copy_frozen=False)), and restore its checkpoint."
        )
    if not config.enable_env_runner_and_connector_v2:
        raise ValueError(OLD_API_STACK)
    # This raises for a bad argument, before the config has changed.
    given = IncidentSettings(output_dir=output_dir, when=when)
    watcher = _Watcher(config, given.output_dir or _only_output_dir(config), when)
    watcher.set_up()
    for remark in dict.fromkeys(watcher.remarks):
        logger.warning("watch %s", remark)
    patches.screen_settings(config, watcher.screen)
    return config


class _Watcher:
    """Changes one config, and notes what it has left out."""

    def __init__(self, config: AlgorithmConfig, output_dir: "PathLike | None", when: Any) -> None:
        self.remarks: list[str] = []
        self._config = config
        self._output_dir = output_dir
        self._when = when
        self._wanted: dict[Any, dict[str, object]] = {}

    def set_up(self) -> None:
        """Sets the evaluation up, and then the callbacks, of which one depends on it."""
        config = self._config
        if config.env is None and config.is_offline and not _evaluation_has_env(config):
            self.remarks.append("evaluates nothing, since there is no env. Set .environment(...).")
        else:
            self._set_up_evaluation()
        self._wanted = self._callbacks_that_suit()
        config.callbacks_class = each_choice(self._callbacks, config.callbacks_class)

    def screen(self, key: str, value: Any) -> object:
        """What a setting that is made after `watch` becomes, so that it leaves ours in place."""
        if key == "callbacks_class":
            return each_choice(self._callbacks, value)
        is_ours = all(is_kind_of(each, RecordEvaluation) for each in choices(value))
        if key == "custom_evaluation_function" and is_ours:
            return each_choice(self._evaluation_function, value)
        return value

    def _set_up_evaluation(self) -> None:
        config = self._config
        function = each_choice(self._evaluation_function, config.custom_evaluation_function)
        config.custom_evaluation_function = function
        # What a function of the user's plays, and when, is the user's choice.
        if any(isinstance(each, RecordEvaluation) for each in choices(function)):
            config.evaluation_config = each_choice(_greedy, config.evaluation_config)

    def _evaluation_function(self, present: Any) -> object:
        if present is None:
            try:
                check_settings(self._config)
            except ValueError as error:
                self.remarks.append(f"records no evaluation episodes. {error}")
                return None
            present = RecordEvaluation(policy_outputs=True)
        if isinstance(present, type) and issubclass(present, RecordEvaluation):
            present = present()
        if not isinstance(present, RecordEvaluation):
            self.remarks.append(
                "keeps your custom_evaluation_function, and so records no evaluation episodes. "
                "To have them, call RecordEvaluation()(algorithm, eval_workers) in it."
            )
            return present
        if not present.policy_outputs:
            self.remarks.append(
                "keeps your RecordEvaluation, which records no policy outputs. To have them, "
                "give it policy_outputs=True."
            )
        return dataclasses.replace(
            present,
            budget=present.budget or EVALUATION_BUDGET,
            max_steps="auto" if present.max_steps == MAX_STEPS else present.max_steps,
            **self._lacking_folder(present, present),
        )

    def _callbacks(self, present: object) -> list[object]:
        """One choice of the config's callbacks, with ours added."""
        default = AlgorithmConfig().callbacks_class
        theirs = [self._completed(each) for each in force_list(present) if each is not default]
        ours = [
            kind.options(output_dir=self._output_dir, **options)
            for kind, options in self._wanted.items()
            if not any(is_kind_of(each, kind) for each in theirs)
        ]
        return [*theirs, *ours] if Audit in theirs else [*theirs, *ours, Audit]

    def _callbacks_that_suit(self) -> dict[Any, dict[str, object]]:
        """The callbacks that suit the config, with their options."""
        wanted: dict[type[Callback], dict[str, object]] = {
            TraceEpisode: {},
            LogEpisodeStats: {},
            LogResults: {},
            RecordIncidents: {"when": self._when},
        }
        if self._config.is_offline:
            wanted[TraceEpisode] = {"source": "evaluation"}
        functions = choices(self._config.custom_evaluation_function)
        is_scheduled = all(isinstance(each, RecordEvaluation) for each in functions)
        intervals = choices(self._config.evaluation_interval)
        if all(each or (each is None and is_scheduled) for each in intervals):
            wanted[SaveBestCheckpoint] = {}
        else:
            self.remarks.append("keeps no best checkpoint, since there is no evaluation_interval.")
        return wanted

    def _completed(self, callback: object) -> object:
        """A callback of the user's. If it is one of ours, it gets the options that it lacks."""
        settings = settings_of(callback)
        if not isinstance(settings, OutputSettings):
            return callback
        lacking = self._lacking_folder(callback, settings)
        if isinstance(settings, IncidentSettings) and self._when not in (None, settings.when):
            if settings.when is None:
                lacking["when"] = self._when
            else:
                self.remarks.append(f"keeps your {callback!r}, and so leaves its own `when` out.")
        if not lacking:
            return callback
        return with_options(callback, lacking)

    def _lacking_folder(self, part: object, settings: Any) -> dict[str, Any]:
        if self._output_dir in (None, settings.output_dir):
            return {}
        if settings.output_dir is None:
            return {"output_dir": self._output_dir}
        self.remarks.append(
            f"keeps your {part!r}, which does not write to {self._output_dir} as the rest does. "
            "`check` reads one folder."
        )
        return {}


def _only_output_dir(config: AlgorithmConfig) -> "PathLike | None":
    """The `output_dir` of our parts in the config, if they name just one."""
    callbacks = [each for listed in choices(config.callbacks_class) for each in force_list(listed)]
    parts = [*map(settings_of, callbacks), *choices(config.custom_evaluation_function)]
    ours = [part for part in parts if isinstance(part, OutputSettings | RecordEvaluation)]
    folders = {part.output_dir for part in ours} - {None}
    if len(folders) == 1:
        return folders.pop()
    return None


def _evaluation_has_env(config: AlgorithmConfig) -> bool:
    return all((each or {}).get("env") for each in choices(config.evaluation_config))


def _greedy(overrides: Any) -> object:
    """The overrides for evaluation, with `explore=False` unless they say otherwise."""
    if isinstance(overrides, AlgorithmConfig):
        return overrides
    return {"explore": False, **(overrides or {})}
