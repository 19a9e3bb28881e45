from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from rllib_tools.callbacks.base import Callback
from rllib_tools.callbacks.incidents.condition import check_condition, judge_factory
from rllib_tools.callbacks.incidents.sender import IncidentSender
from rllib_tools.callbacks.incidents.store import IncidentStore
from rllib_tools.callbacks.options import Options, OutputSettings
from rllib_tools.capture.listener import Listener
from rllib_tools.capture.tap import Tap
from rllib_tools.compat.types import Runner
from rllib_tools.episodes.codec.record import check_fields
from rllib_tools.episodes.episode import STEP_FIELDS, Episode
from rllib_tools.output.episode_files import check_compression
from rllib_tools.runtime.feature import Feature
from rllib_tools.runtime.run import LiveRun
from rllib_tools.support import arguments


@dataclass(frozen=True, kw_only=True)
class IncidentSettings(OutputSettings):
    """The options of `RecordIncidents`.

    Args:
        when: Also keeps each finished training episode that meets this: a condition as for
            `--where`, such as "info/collision > 0", or a function of the `Episode`.
        limit: How many episodes to keep for each reason and iteration, over all runners.
        fields: What to write, as for `RecordEvaluation`. A replay needs "actions".
        compression: None, "gzip" or "zstd".
        output_dir: Replaces the run folder. Under Tune each trial gets a subfolder.
    """

    when: str | Callable[[Episode], object] | None = None
    limit: int = 3
    fields: Sequence[str] | None = None
    compression: Literal["gzip", "zstd"] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.when, str):
            check_condition(self.when)
        elif self.when is not None and not callable(self.when):
            raise TypeError(
                "when must be a condition such as 'episode_return < 0', or a function of the "
                f"Episode, not {self.when!r}."
            )
        arguments.whole_number("limit", self.limit)
        if self.fields is not None:
            vars(self)["fields"] = check_fields(self.fields)
        check_compression(self.compression)


class RecordIncidents(Callback):
    """Saves the episodes in which the env raised, or gave or received a non-finite value.

    They go to `incidents/` in the run folder, for `rllib-tools replay --incidents`.
    """

    options = Options(IncidentSettings)
    _settings: IncidentSettings

    def _listener(self, runner: Runner) -> Listener:
        settings = self._settings
        fields = STEP_FIELDS if settings.fields is None else settings.fields
        # A config can hold secrets, and the run's own folder has it anyway.
        keeps_env = settings.output_dir is None or "env_config" in fields
        tap = Tap.of(runner)
        new_judge = judge_factory(settings.when, tap.listeners.warn)
        sender = IncidentSender(tap, new_judge, fields, settings.compression, keeps_env=keeps_env)
        sender.when = settings.when if isinstance(settings.when, str) else None
        return sender

    def _feature(self, run: LiveRun, channel: str) -> Feature:
        if run.find(IncidentStore) is not None:
            raise ValueError(
                "A run takes one RecordIncidents. Give it a `when` that holds for both conditions."
            )
        settings = self._settings
        return IncidentStore(
            run, channel, settings.limit, settings.compression, settings.output_dir
        )
