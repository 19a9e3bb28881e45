"""What our features share in the Algorithm's process: the run's folder, names and inbox."""

import hashlib
import re
import uuid
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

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

T = TypeVar("T")
# Faults are reported under this key of a result. A run without any has no such key.
RESULT_KEY = "rllib_tools"
_ATTRIBUTE = "_rllib_tools_run"
_TRIAL_ID = re.compile(r"_([0-9a-f]{5}_\d{5}|[0-9a-f]{8})_\d+_")
OLD_API_STACK = (
    "rllib_tools needs RLlib's new API stack. Set config.api_stack("
    "enable_rl_module_and_learner=True, enable_env_runner_and_connector_v2=True)."
)


class Run:
    """State that lives as long as one Algorithm object.

    It cannot be kept on the config's objects: RLlib copies those into every result.
    """

    def __init__(self, algorithm: Any) -> None:
        if not algorithm.config.enable_env_runner_and_connector_v2:
            raise ValueError(OLD_API_STACK)
        self.algorithm = algorithm
        self.warn = WarnOnce()
        self._random_id = uuid.uuid4().hex[:12]
        self._receivers: dict[str, Callable[[Source, Any], None]] = {}
        self._parts: dict[Hashable, Any] = {}
        self._claims: dict[str, str] = {}
        self._last_acts: list[Callable[[], None]] = []
        parcels.intercept(algorithm.metrics, self.receive)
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
        digest = storage and hashlib.sha256(storage[2].encode()).hexdigest()[:12]
        return f"run-{digest or self._random_id}"  # digits alone would be read as a number

    @property
    def trial(self) -> str:
        """Tune's trial id. RLlib drops it, so it is read from the name of the trial's folder."""
        storage = compat.trial_storage(self.algorithm)
        if storage is None:
            return "default"
        found = _TRIAL_ID.search(storage[2])
        return found[1] if found else storage[2]

    @property
    def iteration(self) -> int:
        """The `training_iteration` under way, or else the number of finished ones."""
        return int(self.algorithm.iteration) + compat.is_inside_train(self.algorithm)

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
        filesystem, path, name = storage
        return Folder.at(output_dir) / name if output_dir else Folder(filesystem, path)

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

    def at_stop(self, act: Callable[[], None]) -> None:
        self._last_acts.append(act)

    def _stop(self) -> None:
        try:
            while self._last_acts:
                self._last_acts.pop()()
        finally:
            self._cleanup()
