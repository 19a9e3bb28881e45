"""What our features share in the Algorithm's process: the run's folder, names and inbox."""

import datetime
import uuid
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from ray.rllib.utils import force_list
from ray.rllib.utils.metrics import (
    ALL_MODULES,
    ENV_RUNNER_RESULTS,
    LEARNER_RESULTS,
    NUM_ENV_STEPS_SAMPLED_LIFETIME,
    NUM_ENV_STEPS_TRAINED_LIFETIME,
)

from rllib_tools import compat
from rllib_tools.capture import parcels
from rllib_tools.capture.listener import Source
from rllib_tools.log import WarnOnce, describe_failure
from rllib_tools.output.folder import Folder
from rllib_tools.paths import PathLike
from rllib_tools.run_id import TRIAL_ID, trial_run_id

T = TypeVar("T")
# Faults are reported under this key of a result. A run without any has no such key.
RESULT_KEY = "rllib_tools"
_ATTRIBUTE = "_rllib_tools_run"
OLD_API_STACK = (
    "rllib_tools needs RLlib's new API stack. Set config.api_stack("
    "enable_rl_module_and_learner=True, enable_env_runner_and_connector_v2=True)."
)


def timestamp() -> str:
    return datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="microseconds")


class Run:
    """State that lives as long as one Algorithm object.

    It cannot be kept on the config's objects: RLlib copies those into every result.

    Attributes:
        resumed_from, resumed_at: The iteration from which training last went on after a start or
            a restore, and when. None until it has.
    """

    def __init__(self, algorithm: Any) -> None:
        if not algorithm.config.enable_env_runner_and_connector_v2:
            raise ValueError(OLD_API_STACK)
        self.algorithm = algorithm
        self.warn = WarnOnce()
        self.resumed_from: int | None = None
        self.resumed_at: str | None = None
        self._last_trained: int | None = None
        self._first_acts: list[Callable[[], None]] = []
        self._ids: dict[str | None, str] = {}
        self._receivers: dict[str, Callable[[Source, Any], None]] = {}
        self._parts: dict[Hashable, Any] = {}
        self._claims: dict[str, str] = {}
        self._last_acts: list[Callable[[], None]] = []
        parcels.intercept(algorithm.metrics, self.receive)
        # Without one of our callbacks, we first meet the algorithm at its first evaluation.
        if (trained := compat.iterations_since_restore(algorithm)) or self.is_inside_train:
            self.resumed_from, self.resumed_at = max(0, algorithm.iteration - trained), timestamp()
            self._last_trained = self.iteration
        self._step, algorithm.step = algorithm.step, self._start_iteration
        self._cleanup = algorithm.cleanup
        algorithm.cleanup = self._stop  # RLlib has no hook for the end of a run

    @classmethod
    def of(cls, algorithm: Any) -> "Run":
        if _ATTRIBUTE not in vars(algorithm):
            setattr(algorithm, _ATTRIBUTE, cls(algorithm))
        run: Run = getattr(algorithm, _ATTRIBUTE)
        return run

    @property
    def run_id(self) -> str:
        """One id a Tune trial, restored or not; else one an Algorithm object."""
        storage = compat.trial_storage(self.algorithm)
        # Tune may reuse the Algorithm object for another trial.
        place = storage and storage.path
        if place not in self._ids:
            self._ids[place] = (
                f"run-{uuid.uuid4().hex[:12]}"
                if storage is None
                else trial_run_id(
                    self.folder(None),
                    storage.trial_name,
                    storage.launched,
                    restored=storage.restored,
                    outputs=map(self.folder, _output_dirs(self.algorithm.config)),
                )
            )
        return self._ids[place]

    @property
    def trial(self) -> str:
        """Tune's trial id. RLlib drops it, so it is read from the name of the trial's folder."""
        storage = compat.trial_storage(self.algorithm)
        if storage is None:
            return "default"
        found = TRIAL_ID.search(storage.trial_name)
        return found[1] if found else storage.trial_name

    @property
    def is_inside_train(self) -> bool:
        return compat.is_inside_train(self.algorithm)

    @property
    def iteration(self) -> int:
        """The `training_iteration` under way, or else the number of finished ones."""
        return int(self.algorithm.iteration) + self.is_inside_train

    @property
    def env_steps(self) -> int:
        """Env steps sampled for training so far; in offline training, those trained on."""
        key: tuple[str, ...] = (ENV_RUNNER_RESULTS, NUM_ENV_STEPS_SAMPLED_LIFETIME)
        if self.algorithm.env_runner_group is None:
            key = (LEARNER_RESULTS, ALL_MODULES, NUM_ENV_STEPS_TRAINED_LIFETIME)
        return int(self.algorithm.metrics.peek(key, default=0))

    def folder(self, output_dir: "PathLike | None") -> Folder:
        storage = compat.trial_storage(self.algorithm)
        if storage is None:
            return Folder.at(output_dir or self.algorithm.logdir, shared=output_dir is not None)
        if output_dir:
            return Folder.at(output_dir) / storage.trial_name
        return Folder(storage.filesystem, storage.path)

    def claim(self, folder: Folder, owner: str, fix: str) -> None:
        """Makes sure that no other callback of this run writes there."""
        if str(folder) in self._claims:
            other = self._claims[str(folder)]
            raise ValueError(f"{other} and {owner} would both write to {folder}. {fix}")
        self._claims[str(folder)] = owner

    def part(self, key: Hashable, make: Callable[[], T]) -> T:
        """The run's one object under this key, made at first use."""
        if key not in self._parts:
            self._parts[key] = make()
        found: T = self._parts[key]
        return found

    def subscribe(self, name: str, receiver: Callable[[Source, Any], None]) -> str:
        """Routes the parcels of the listener of this name, and returns their channel."""
        channel = parcels.free_channel(name, self._receivers)
        self._receivers[channel] = receiver
        return channel

    def receive(self, parcel: parcels.Parcel) -> None:
        if parcel.channel == parcels.WARNINGS:
            self.warn.each(parcel.contents)
        elif parcel.channel in self._receivers:
            try:
                self._receivers[parcel.channel](parcel.source, parcel.contents)
            except Exception:  # this is inside RLlib's training step
                self.warn(f"exception {parcel.channel}", describe_failure(parcel.channel))
        else:
            self.warn(
                parcel.channel,
                f"{parcel.channel} is only in evaluation_config, where it can write nothing. "
                "Add it to the main config's .callbacks(...).",
            )

    def before_iteration(self, act: Callable[[], None]) -> None:
        self._first_acts.append(act)

    def _start_iteration(self) -> Any:
        iteration = self.algorithm.iteration
        if iteration != self._last_trained:
            self.resumed_from, self.resumed_at = iteration, timestamp()
        self._last_trained = iteration + 1
        for act in self._first_acts:
            act()
        return self._step()

    def at_stop(self, act: Callable[[], None]) -> None:
        self._last_acts.append(act)

    def _stop(self) -> None:
        try:
            while self._last_acts:
                self._last_acts.pop()()
        finally:
            self._cleanup()


def _output_dirs(config: Any) -> set["PathLike | None"]:
    given = (getattr(each, "_given", {}) for each in force_list(config.callbacks_class))
    recorders = getattr(config.custom_evaluation_function, "output_dir", None)
    return {None, recorders, *(options.get("output_dir") for options in given)}
