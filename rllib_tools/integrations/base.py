"""The base classes of the loggers for Tune, and of the senders for a plain training loop."""

import abc
import concurrent.futures
import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from ray.rllib.algorithms.algorithm import Algorithm
from ray.tune.experiment import Trial
from ray.tune.logger import LoggerCallback

from rllib_tools.callbacks.trace_episode import Select
from rllib_tools.compat.types import Result
from rllib_tools.integrations.feed import Feed, FeedSettings, Item
from rllib_tools.integrations.sources import Sources
from rllib_tools.integrations.worker import Worker
from rllib_tools.support.log import describe_failure, logger

Send = Callable[[Item], None]
# How long to wait at the start, to learn whether the arguments are wrong.
_SETUP_SECONDS = 10


class EpisodeLogger(LoggerCallback, abc.ABC):
    """Adds episodes to one of Ray's loggers, and moves that logger's work to a thread.

    It stands before Ray's logger among the bases.
    """

    _tracker: ClassVar[str]

    def __init__(
        self,
        *args: Any,
        every: int | None = None,
        select: Select = "worst",
        keys: Sequence[str] | None = None,
        video: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self._settings = FeedSettings(every, select, keys, video)

    def __getstate__(self) -> dict[str, Any]:
        made_by_setup = ("_worker", "_feeds", "_old_files", "_configs", "_set_up")
        return {name: value for name, value in vars(self).items() if name not in made_by_setup}

    def setup(self, *args: Any, **kwargs: Any) -> None:
        """Starts the thread, and raises if Ray's logger soon finds fault with its arguments."""
        self._worker = Worker(self._tracker)
        self._feeds: dict[Trial, Feed] = {}
        self._old_files: dict[Trial, list[str]] = {}
        # Each trial's config at the last start that the thread has come to. By then PBT may have
        # replaced `trial.config`.
        self._configs: dict[Trial, dict[str, Any]] = {}
        # It is tried again before each trial's start, until it has worked once.
        self._set_up = functools.cache(functools.partial(super().setup, *args, **kwargs))
        mistake: concurrent.futures.Future[ValueError | None] = concurrent.futures.Future()

        def first_try() -> None:
            try:
                self._set_up()
            except ValueError as error:
                mistake.set_result(error)
            finally:
                if not mistake.done():
                    mistake.set_result(None)

        self._worker.submit("the experiment", first_try)
        concurrent.futures.wait([mistake], _SETUP_SECONDS)
        error = mistake.result() if mistake.done() else None
        if error is not None:
            self._worker.close()
            raise error

    def log_trial_start(self, trial: Trial) -> None:
        if trial not in self._old_files:
            self._old_files[trial] = _files_before_restore(trial)
        self._worker.submit("a trial's start", functools.partial(self._start, trial, trial.config))

    def log_trial_result(self, iteration: int, trial: Trial, result: Result) -> None:
        row = functools.partial(self._log_row, iteration, trial, dict(result))
        self._worker.submit("a result", row, may_drop=True)
        up_to = result["training_iteration"]
        self._worker.submit("episodes", lambda: self._feed(trial).send_new(up_to), may_drop=True)

    def log_trial_save(self, trial: Trial) -> None:
        save = functools.partial(super().log_trial_save, trial)
        self._worker.submit("a checkpoint", save, may_drop=True)

    def log_trial_end(self, trial: Trial, failed: bool = False) -> None:
        self._worker.submit("a trial's last episodes", lambda: self._feed(trial).finish())
        self._worker.submit("a trial's end", functools.partial(self._end, trial, failed))

    def on_experiment_end(self, trials: list[Trial], **info: Any) -> None:
        self._worker.close()
        super().on_experiment_end(trials, **info)

    def _start(self, trial: Trial, config: dict[str, Any]) -> None:
        self._configs[trial] = config
        self._set_up()
        if trial in self._feeds:  # PBT may have given it another config
            self._feeds[trial].sources = Sources.of_trial(trial, config)
        super().log_trial_start(trial)

    def _log_row(self, iteration: int, trial: Trial, result: Result) -> None:
        super().log_trial_result(iteration, trial, result)

    def _end(self, trial: Trial, failed: bool) -> None:
        super().log_trial_end(trial, failed)

    def _feed(self, trial: Trial) -> Feed:
        if trial not in self._feeds:
            send = self._worker.tracking(self._sender(trial))
            old_files = self._old_files.get(trial, ())
            # A trial that fails while it is built ends without a start.
            sources = Sources.of_trial(trial, self._configs.get(trial, trial.config))
            self._feeds[trial] = Feed(sources, self._settings, send, old_files)
        return self._feeds[trial]

    @abc.abstractmethod
    def _sender(self, trial: Trial) -> Send:
        """Returns the function that puts an item into this trial's run."""


class Sender(abc.ABC):
    """Sends the episodes of a plain loop to a run that you have started.

    Args:
        algorithm: The algorithm that you have built.
        run: The run that `wandb.init()` or `mlflow.start_run()` returned.
        every, select, keys, video: As for the loggers.
    """

    _tracker: ClassVar[str]

    def __init__(
        self,
        algorithm: Algorithm,
        run: Any,
        *,
        every: int | None = None,
        select: Select = "worst",
        keys: Sequence[str] | None = None,
        video: bool = False,
    ) -> None:
        settings, send = FeedSettings(every, select, keys, video), self._sender(run)
        self._worker = Worker(self._tracker)
        self._feed = Feed(Sources.of_algorithm(algorithm), settings, self._worker.tracking(send))

    def send(self) -> None:
        """Sends what is new, in the background. Call it after each `train()`."""
        self._worker.submit("episodes", self._feed.send_new, may_drop=True)

    def __enter__(self) -> "Sender":
        return self

    def __exit__(self, *exception: object) -> None:
        """Sends the rest, with the report and `best.json`, and waits for that."""
        self._worker.submit("the last episodes", self._feed.finish)
        self._worker.close()

    @abc.abstractmethod
    def _sender(self, run: Any) -> Send:
        """Returns the function that puts an item into that run."""


def _files_before_restore(trial: Trial) -> list[str]:
    """The files that a trial wrote before `Tuner.restore`. The earlier logger has sent them.

    This cannot wait for the worker's thread: by then the trial may have written more.
    """
    if trial.checkpoint is None and not trial.last_result.get("training_iteration"):
        return []
    try:
        own = Sources.of_trial(trial, trial.config)
        return [each.file.path for each in (*own.evaluations(), *own.incidents(), *own.traces())]
    except Exception:  # the experiment is worth more than this
        logger.warning(describe_failure("Listing the files of a restored trial"))
        return []
