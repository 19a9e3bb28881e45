"""One training run, as our features see it: its folders, its counters and its writes."""

import abc
import contextlib
import functools
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.utils.metrics import (
    ALL_MODULES,
    ENV_RUNNER_RESULTS,
    LEARNER_RESULTS,
    NUM_ENV_STEPS_SAMPLED_LIFETIME,
    NUM_ENV_STEPS_TRAINED_LIFETIME,
)
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger

from rllib_tools.capture import messages
from rllib_tools.compat import private
from rllib_tools.compat.types import State
from rllib_tools.output.folder import Folder
from rllib_tools.output.write import Call, Tally
from rllib_tools.output.write_queue import WriteQueue
from rllib_tools.runs.settings import Measurement
from rllib_tools.runs.sources.tune import trial_id
from rllib_tools.runtime.faults import Faults
from rllib_tools.runtime.feature import Feature
from rllib_tools.runtime.notices import Notices
from rllib_tools.runtime.run_id import trial_run_id
from rllib_tools.runtime.weights import Weights
from rllib_tools.support.log import WarnOnce, describe_failure
from rllib_tools.support.paths import PathLike

F = TypeVar("F", bound=Feature)
_MAX_STOP_REASONS = 10


@dataclass(frozen=True)
class Resumption:
    """The iteration from which training went on after a start or a restore, and when."""

    iteration: int
    time: str


@dataclass
class StoredFile:
    """The file of an evaluation's episodes. It gets its path once it is written."""

    path: str | None = None


@dataclass(frozen=True)
class RecordedEvaluation:
    """The policy that an evaluation played, as a checkpoint holds it, and the episode file.

    Attributes:
        saved: The values that stand for this policy in `LiveRun.saved`.
    """

    weights: Weights
    connectors: State | None = None
    file: StoredFile = field(default_factory=StoredFile)
    saved: dict[str, State] = field(default_factory=dict)


class LiveRun:
    """The state of one Algorithm object, or of one trial if Tune reuses the object.

    It cannot be kept on the config's objects: RLlib copies those into every result.

    Attributes:
        saved: Each feature's plain values, which go into checkpoints and come back from them.
        resumption: None until the first iteration.
        measurements: What the audit has measured, and the record does not have yet.
        latest_row: The figures of the latest line of results.jsonl.
    """

    def __init__(self, algorithm: Algorithm) -> None:
        self.algorithm = algorithm
        self.warn = WarnOnce()
        self.features: list[Feature] = []
        self.receivers: dict[str, Feature] = {}
        self.saved: dict[str, State] = {}
        self.stop_reasons: list[str] = []
        self.resumption: Resumption | None = None
        self.latest_evaluation: RecordedEvaluation | None = None
        self.measurements: list[Measurement] = []
        self.latest_row: dict[str, Any] | None = None
        self.notices = Notices(algorithm)
        self.writes = WriteQueue()
        self.faults = Faults(self.writes)
        self._output_dirs: dict[PathLike, Folder] = {}
        self._claims: dict[str, str] = {}

    @property
    def config(self) -> AlgorithmConfig:
        return cast(AlgorithmConfig, self.algorithm.config)

    @property
    def evaluation_config(self) -> AlgorithmConfig:
        return cast(AlgorithmConfig, self.algorithm.evaluation_config)

    @property
    def metrics(self) -> MetricsLogger:
        return cast(MetricsLogger, self.algorithm.metrics)

    @functools.cached_property
    def run_id(self) -> str:
        """The id of the Tune trial, which a restore keeps, or else a new one for this run.

        It depends on a restore and on what is in the output folders, so ask only once the
        algorithm is built.
        """
        storage = private.trial_storage(self.algorithm)
        if storage is None:
            return f"run-{uuid.uuid4().hex[:12]}"
        return trial_run_id(
            self.folder(None),
            storage.trial_name,
            storage.launched,
            restored=storage.restored,
            outputs=[self.folder(each) for each in (None, *self._output_dirs)],
        )

    @property
    def trial(self) -> str:
        """Tune's trial id, or "default" in a plain loop."""
        storage = private.trial_storage(self.algorithm)
        return "default" if storage is None else trial_id(storage.trial_name)

    @property
    def has_budget(self) -> bool:
        """Whether the evaluation function chooses its own iterations, for lack of an interval."""
        budget = getattr(self.config.custom_evaluation_function, "budget", None)
        return budget is not None and self.config.evaluation_interval is None

    @property
    def has_remote_runners(self) -> bool:
        """Whether training or evaluation has an env runner in another process."""
        groups = self.algorithm.env_runner_group, self.algorithm.eval_env_runner_group
        return any(group is not None and group.num_remote_env_runners() for group in groups)

    @property
    def is_inside_train(self) -> bool:
        """Whether this thread is in an evaluation that `train()` started."""
        return private.is_inside_train(self.algorithm)

    @property
    def iteration(self) -> int:
        """The `training_iteration` under way, or else the number of finished ones."""
        finished = int(self.algorithm.iteration)
        return finished + 1 if self.is_inside_train else finished

    @property
    def env_steps(self) -> int:
        """Env steps sampled for training so far; in offline training, those trained on."""
        key: tuple[str, ...] = (ENV_RUNNER_RESULTS, NUM_ENV_STEPS_SAMPLED_LIFETIME)
        if self.algorithm.env_runner_group is None:
            key = (LEARNER_RESULTS, ALL_MODULES, NUM_ENV_STEPS_TRAINED_LIFETIME)
        return int(self.metrics.peek(key, default=0))

    def add(self, feature: F) -> F:
        """Adds a feature at the place of its stage, and returns it."""
        self.features.append(feature)
        self.features.sort(key=lambda each: each.stage)
        return feature

    def find(self, kind: type[F]) -> F | None:
        """The run's first feature of this class, if it has one."""
        return next((each for each in self.features if isinstance(each, kind)), None)

    def folder(self, output_dir: "PathLike | None") -> Folder:
        """The run folder, or what `output_dir` puts in its place."""
        storage = private.trial_storage(self.algorithm)
        if output_dir is None:
            if storage is None:
                return Folder.at(self.algorithm.logdir)
            return Folder(storage.filesystem, storage.path)
        if output_dir not in self._output_dirs:  # resolving a URI may ask the network
            self._output_dirs[output_dir] = Folder.at(output_dir, shared=storage is None)
        root = self._output_dirs[output_dir]
        return root if storage is None else root / storage.trial_name

    def writable_folder(self, output_dir: "PathLike | None") -> Folder:
        """Returns `folder(output_dir)` after a test write, and raises if that fails.

        If storage hangs, we cannot know, and training goes on.
        """
        folder = self.folder(output_dir)
        errors: list[OSError] = []

        def probe() -> None:
            try:
                folder.check_writable()
            except OSError as error:
                errors.append(error)

        self.writes.submit(Call(probe, f"a test file to {folder}", Tally()))
        self.writes.flush()
        if errors:
            raise errors[0]
        return folder

    def claim(
        self, folder: Folder, owner: str, fix: str = "Give one of them another output_dir."
    ) -> Folder:
        """Reserves a folder for one callback, and raises if another of this run has it."""
        if str(folder) in self._claims:
            other = self._claims[str(folder)]
            raise ValueError(f"{other} and {owner} would both write to {folder}. {fix}")
        self._claims[str(folder)] = owner
        return folder

    def request_stop(self, reason: str) -> None:
        if reason not in self.stop_reasons and len(self.stop_reasons) < _MAX_STOP_REASONS:
            self.stop_reasons.append(reason)

    @contextlib.contextmanager
    def guarded(self, topic: str, doing: str) -> Iterator[None]:
        """Turns an exception into a warning, once for each topic, so that the run goes on."""
        try:
            yield
        except Exception:
            self.warn(topic, describe_failure(doing))

    def receive(self, message: messages.Message) -> None:
        """Hands a runner's or a learner's message to the feature that it is for."""
        if message.channel == messages.WARNINGS:
            self.warn.each(message.contents)
        elif message.channel in self.receivers:
            # This is inside RLlib's training step.
            with self.guarded(f"exception {message.channel}", message.channel):
                self.receivers[message.channel].receive(message.source, message.contents)
        else:
            self.warn(
                message.channel,
                f"{message.channel} is only in evaluation_config, where it can write nothing. "
                "Attach it to the main config.",
            )


class EvaluationFunction(abc.ABC):
    """A `custom_evaluation_function` that takes part in the life cycle."""

    @abc.abstractmethod
    def join(self, run: LiveRun) -> Feature:
        """Checks the set-up, and returns the run's feature for evaluations."""
