"""What all our callbacks have in common."""

import contextlib
import copy
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from ray.rllib.callbacks.callbacks import RLlibCallback

from rllib_tools.callbacks.attaching import Attach
from rllib_tools.callbacks.options import ConfiguredMeta, build_settings
from rllib_tools.callbacks.schedule import Schedule
from rllib_tools.capture.listener import Listener, Source
from rllib_tools.capture.tap import Tap
from rllib_tools.evaluation.function import recorder_of
from rllib_tools.log import logger
from rllib_tools.output.folder import Folder
from rllib_tools.reprs import describe_options
from rllib_tools.run import RESULT_KEY, Run

# RLlib's hooks in which we have work, which the method of that name with an underscore does.
_OUR_HOOKS = frozenset(
    {
        "on_environment_created",
        "on_sample_end",
        "on_algorithm_init",
        "on_evaluate_start",
        "on_evaluate_end",
        "on_train_result",
    }
)


@dataclass(frozen=True)
class _NoSettings:
    pass


class Callback(RLlibCallback, metaclass=ConfiguredMeta):  # type: ignore[misc]
    """Connects a feature's two halves: a listener on each runner, and a receiver in the Algorithm.

    A subclass may override `__init__` and any of RLlib's hooks without calling `super()`'s.
    """

    _settings_type: ClassVar[Any] = _NoSettings
    _given: dict[str, Any] = {}  # noqa: RUF012
    _tap: Tap | None = None
    _run: Run
    attach = Attach()

    def __init__(self, **options: Any) -> None:
        super().__init__()
        if options:
            settings = build_settings(type(self), {**self._given, **options})
            self._given = {name: getattr(settings, name) for name in (*self._given, *options)}

    def __call__(self) -> "Callback":
        """Lets an instance stand where RLlib wants a class."""
        fresh = object.__new__(type(self))
        fresh.__dict__.update(copy.deepcopy(vars(self)))
        return fresh

    if not TYPE_CHECKING:  # or a type checker would accept any misspelt name

        def __getattribute__(self, name: str) -> Any:
            found = super().__getattribute__(name)
            if name not in _OUR_HOOKS:
                return found

            def ours_then_theirs(*args: Any, **kwargs: Any) -> Any:
                getattr(Callback, f"_{name}")(self, **kwargs)
                return found(*args, **kwargs)

            return ours_then_theirs

    @classmethod
    def _prepare_config(cls, config: Any) -> None:
        """Does what `attach` must do besides adding the callback."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}({describe_options(self._settings)})"

    @functools.cached_property
    def _settings(self) -> Any:
        return build_settings(type(self), self._given)

    def _listener(self, runner: Any) -> Listener | None:
        """Returns what is to watch this runner's envs."""
        return None

    def _start(self) -> None:
        """Sets up in the Algorithm's process. What it raises stops the algorithm being built."""

    def _receive(self, source: Source, contents: Any) -> None:
        """Gets what a listener collected."""

    def _end_evaluation(self, result: dict[str, Any]) -> None:
        """Gets the result of an evaluation that has just run."""

    def _end_iteration(self, result: dict[str, Any]) -> None:
        """Gets an iteration's result."""

    def _on_environment_created(self, *, env_runner: Any, **kwargs: Any) -> None:
        if self._tap is None and (listener := self._listener(env_runner)) is not None:
            self._tap = Tap.of(env_runner)
            self._tap.add(self._name, listener)
        if type(self).on_episode_step is RLlibCallback.on_episode_step:
            # RLlib calls it at each step, and `dict` takes keywords faster than an empty method.
            self.__dict__.setdefault("on_episode_step", dict)

    def _on_sample_end(self, **kwargs: Any) -> None:
        if self._tap is not None:
            self._tap.flush()

    def _on_algorithm_init(self, *, algorithm: Any, **kwargs: Any) -> None:
        self._run = Run.of(algorithm)
        if (recorder := recorder_of(algorithm.config)) is not None:
            recorder._check_setup(self._run)  # now, and not only at the first evaluation
        self._channel = self._run.subscribe(self._name, self._receive)
        self._schedule = Schedule.of(self._run)
        self._start()

    def _on_evaluate_start(self, *, algorithm: Any, **kwargs: Any) -> None:
        if algorithm.eval_env_runner_group is None:
            Tap.lend(algorithm.env_runner, "evaluation")

    def _on_evaluate_end(self, *, algorithm: Any, evaluation_metrics: Any, **kwargs: Any) -> None:
        if algorithm.eval_env_runner_group is None:
            Tap.lend(algorithm.env_runner, "train")
        self._end_evaluation(evaluation_metrics)

    def _on_train_result(self, *, algorithm: Any, result: Any, **kwargs: Any) -> None:
        self._end_iteration(result)

    @property
    def _name(self) -> str:
        """The same in every process, whatever `__repr__` a subclass has."""
        return f"{type(self).__qualname__}({describe_options(self._settings)})"

    @contextlib.contextmanager
    def _writing(self, what: str, result: dict[str, Any]) -> Iterator[None]:
        """A full disk must not end the run: the error is logged, and counted in the result."""
        errors: list[int] = self._run.part("callback write errors", lambda: [0])
        try:
            yield
        except Exception as error:
            errors[0] += 1
            logger.error(
                "Cannot write %s: %r. Training goes on.",
                what,
                error,
                exc_info=not isinstance(error, OSError),
            )
        if errors[0]:
            result.setdefault(RESULT_KEY, {})["num_callback_write_errors"] = errors[0]

    def _root(self) -> Folder:
        """The run folder, or `output_dir`, once it is known to be writable."""
        root = self._run.folder(self._settings.output_dir)
        root.check_writable()
        return root

    def _claim(self, folder: Folder, fix: str = "Give one of them another output_dir.") -> Folder:
        self._run.claim(folder, repr(self), fix)
        return folder
