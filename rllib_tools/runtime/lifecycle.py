"""Calls the features at each stage of a run. The methods are in the order of a run."""

import copy
import math
import re
from collections.abc import Callable

from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.utils import force_list
from ray.rllib.utils.metrics import ENV_RUNNER_RESULTS, EPISODE_RETURN_MEAN, LEARNER_RESULTS

from rllib_tools.capture import messages
from rllib_tools.capture.listener import Source
from rllib_tools.capture.tap import Tap
from rllib_tools.compat import patches, private
from rllib_tools.compat.types import Result, State
from rllib_tools.episodes.episode import timestamp
from rllib_tools.runtime.feature import Report
from rllib_tools.runtime.run import EvaluationFunction, LiveRun, Resumption
from rllib_tools.runtime.weights import resend_weights
from rllib_tools.support.log import logger

_ATTRIBUTE = "_rllib_tools_lifecycle"
STATE_KEY = "rllib_tools"
TRAINING_KEY = "training"
_OUTPUT_DIR = re.compile(r"""output_dir=(['"]).*?\1|, """)
OLD_API_STACK = (
    "rllib_tools needs RLlib's new API stack. Set config.api_stack("
    "enable_rl_module_and_learner=True, enable_env_runner_and_connector_v2=True)."
)


# One of our callbacks, and the function that adds its feature to a run.
Member = tuple[object, Callable[[LiveRun], None]]


def run_id_of(algorithm: object) -> str | None:
    """The id of an algorithm's run, or None if nothing of ours has joined it."""
    lifecycle = vars(algorithm).get(_ATTRIBUTE)
    return lifecycle and lifecycle.run.run_id


class Lifecycle:
    """Calls the features of one run, so that none depends on the order of the user's callbacks."""

    @classmethod
    def of(cls, algorithm: Algorithm) -> "Lifecycle":
        """Returns the algorithm's life cycle, and starts it if it has none.

        That happens when the first of our callbacks is built, or else at the first evaluation.
        """
        if _ATTRIBUTE not in vars(algorithm):
            vars(algorithm)[_ATTRIBUTE] = lifecycle = cls(algorithm)
            lifecycle._start()
        found: Lifecycle = vars(algorithm)[_ATTRIBUTE]
        return found

    def __init__(self, algorithm: Algorithm) -> None:
        self._new_run(algorithm)
        if not self.run.config.enable_env_runner_and_connector_v2:
            raise ValueError(OLD_API_STACK)
        self._members: list[Member] = []
        self._members_before_reset: list[Member] = []

    def _new_run(self, algorithm: Algorithm) -> None:
        self.run = LiveRun(algorithm)
        self.run.saved[TRAINING_KEY] = {}
        self._last_trained: int | None = None
        self._has_stale_weights = False
        self._evaluation_is_open = False
        self._played_episodes = self._evaluated_offline = False

    def _start(self) -> None:
        run, algorithm = self.run, self.run.algorithm
        patches.around_iteration(
            algorithm, self._before_iteration, self._after_training, self._after_failure
        )
        patches.before_aggregate(run.metrics, self._receive)
        patches.around_evaluation(
            algorithm,
            self._before_evaluation,
            self._after_evaluation,
            self._after_failed_evaluation,
        )
        patches.after_offline_evaluation(algorithm, self._after_offline_evaluation)
        patches.around_result_callbacks(algorithm, self._add_to_iteration, self._after_iteration)
        patches.extend_checkpoints(algorithm, self._save, self._restore)
        patches.before_stop(algorithm, self._stop)
        patches.around_reset(algorithm, self._before_reset, self._after_reset)
        trained = private.iterations_since_restore(algorithm)
        if trained or run.is_inside_train:
            run.resumption = Resumption(max(0, algorithm.iteration - trained), timestamp())
            self._last_trained = run.iteration
        self._join_evaluation_function()

    def _join_evaluation_function(self) -> None:
        run = self.run
        function = run.config.custom_evaluation_function
        if isinstance(function, type) and issubclass(function, EvaluationFunction):
            function = function()
        if isinstance(function, EvaluationFunction):
            function.join(run)  # so that a mistake shows now, and not at the first evaluation

    def add_callback(self, callback: object, join: Callable[[LiveRun], None]) -> None:
        """Calls `join` with this run, and with each later one that the callback lives to see."""
        self._members.append((callback, join))
        join(self.run)

    def _before_iteration(self) -> None:
        run = self.run
        if run.iteration != self._last_trained:
            run.resumption = Resumption(run.iteration, timestamp())
        self._last_trained = run.iteration + 1
        run.writes.retry()
        for feature in run.features:
            feature.before_iteration()

    def _receive(self, stats: Result, key: object) -> Result:
        """Gets what one runner or learner logged, and returns what RLlib is to merge."""
        ours, rest = messages.split_off(stats)
        for message in ours:
            self.run.receive(message)
        if key == LEARNER_RESULTS:
            for feature in self.run.features:
                feature.watch_update(rest)
        elif key == ENV_RUNNER_RESULTS:
            for feature in self.run.features:
                feature.watch_sampling(rest)
        return rest

    def _after_training(self, result: Result) -> None:
        # A checkpoint's own metrics have only the last round, which may have ended no episode.
        mean = result.get(ENV_RUNNER_RESULTS, {}).get(EPISODE_RETURN_MEAN, math.nan)
        if math.isfinite(mean):
            self.run.saved[TRAINING_KEY]["return"] = float(mean)
        for feature in self.run.features:
            feature.after_training(result)

    def _before_evaluation(self) -> None:
        algorithm = self.run.algorithm
        self._evaluation_is_open = True
        if not self.run.is_inside_train:
            self.run.writes.retry()
        if self._has_stale_weights:
            self._has_stale_weights = False
            resend_weights(algorithm, self.run.config.evaluation_sample_timeout_s)
        if algorithm.eval_env_runner_group is None:
            Tap.lend(algorithm.env_runner, "evaluation")
        for feature in self.run.features:
            feature.before_evaluation()

    def add_to_evaluation(self, result: Result) -> None:
        """Lets the features add to an evaluation's result, once for each evaluation.

        Each of our callbacks calls this in `on_evaluate_end`, so that the user's later ones see it
        all.
        """
        if self._evaluation_is_open:
            self._evaluation_is_open = False
            for feature in self.run.features:
                feature.add_to_result("evaluation", result)
            self._finish_writing("evaluation", result)

    def _after_evaluation(self, result: Result) -> None:
        Tap.lend(self.run.algorithm.env_runner, "train")
        if self.run.is_inside_train:
            self._played_episodes = True
        else:
            self._react(Report(result, played_episodes=True))

    def _after_failed_evaluation(self) -> None:
        """Gives a training runner that played the evaluation back to training, as it was."""
        self._evaluation_is_open = False
        runner = self.run.algorithm.env_runner
        if runner is not None and self.run.algorithm.eval_env_runner_group is None:
            # What it gathered has no result to go into, and must not pass for training's.
            for message in Tap.take_messages(runner):
                if message.channel == messages.WARNINGS:
                    self.run.receive(message)
            Tap.lend(runner, "train")
        self._after_failure()

    def _after_offline_evaluation(self, result: Result) -> None:
        if self.run.is_inside_train:
            self._evaluated_offline = True
        else:
            self._react(Report(result, evaluated_offline=True))

    def _add_to_iteration(self, result: Result) -> None:
        for feature in self.run.features:
            feature.add_to_result("train", result)
        self._finish_writing("train", result)

    def _after_iteration(self, result: Result) -> None:
        run = self.run
        report = Report(
            result,
            ends_iteration=True,
            played_episodes=self._played_episodes,
            evaluated_offline=self._evaluated_offline,
        )
        self._played_episodes = self._evaluated_offline = False
        self._react(report)
        if run.stop_reasons:
            result.update(done=True, stop_reason="; ".join(run.stop_reasons))
            run.stop_reasons.clear()
            logger.info("Stopping at iteration %d: %s", run.iteration, result["stop_reason"])

    def _react(self, report: Report) -> None:
        for feature in self.run.features:
            feature.react(report)
        self._finish_writing(report.source, report.result)

    def _finish_writing(self, source: Source, result: Result) -> None:
        self.run.writes.flush()
        self.run.faults.add_to_result(source, result)

    def _save(self, state: State) -> None:
        for feature in self.run.features:
            feature.before_save()
        state[STATE_KEY] = copy.deepcopy(self.run.saved)

    def _restore(self, state: State) -> None:
        self._has_stale_weights = True
        stored = state.get(STATE_KEY, {})
        # A callback's key lists its options, and one that writes elsewhere now is still the same.
        elsewhere = {_OUTPUT_DIR.sub("", key): values for key, values in stored.items()}
        for key, own in self.run.saved.items():
            own.update(copy.deepcopy(stored.get(key, elsewhere.get(_OUTPUT_DIR.sub("", key), {}))))
        for feature in self.run.features:
            feature.after_restore()

    def _after_failure(self) -> None:
        try:
            for feature in self.run.features:
                feature.after_failure()
            self.run.writes.flush()
        except Exception:  # it must not take the place of the user's exception
            logger.exception("Cannot store what led up to the failure.")

    def _before_reset(self) -> None:
        """Tune is giving the algorithm to another trial, which must share nothing with this one."""
        self._stop()
        self._new_run(self.run.algorithm)
        self._members_before_reset, self._members = self._members, []

    def _after_reset(self) -> None:
        """A `reset_config` may keep the callbacks, or build new ones, which have joined by now."""
        patches.before_aggregate(self.run.metrics, self._receive)
        self._join_evaluation_function()
        callbacks = force_list(self.run.algorithm.callbacks)
        for callback, join in self._members_before_reset:
            if any(callback is each for each in callbacks):
                self.add_callback(callback, join)

    def _stop(self) -> None:
        for feature in self.run.features:
            feature.after_last_iteration()
        for feature in self.run.features:
            feature.before_stop()
        self.run.writes.close()
