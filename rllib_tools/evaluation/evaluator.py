"""The recorded evaluations of one run."""

import contextlib
import dataclasses
from collections.abc import Iterator

import cloudpickle
from ray.rllib.env.env_runner_group import EnvRunnerGroup

from rllib_tools.compat import patches, private
from rllib_tools.compat.types import Result
from rllib_tools.episodes.episode import Episode
from rllib_tools.evaluation import metrics
from rllib_tools.evaluation.checkpoints.checkpoint import SAVED_KEY
from rllib_tools.evaluation.options import EvaluationOptions, check_settings
from rllib_tools.evaluation.own_group import build_group
from rllib_tools.evaluation.policy import connectors
from rllib_tools.evaluation.policy.generators import Generators
from rllib_tools.evaluation.policy.policy_state import PolicyState
from rllib_tools.evaluation.policy.running_state import RunningState
from rllib_tools.evaluation.pools.batch import EvaluationSpec
from rllib_tools.evaluation.pools.playing import PlayedEvaluation, play_evaluation, why_cut
from rllib_tools.evaluation.pools.remote_pool import RemotePool
from rllib_tools.evaluation.pools.runner_pool import LocalPool, RunnerPool, build_runner
from rllib_tools.evaluation.saving import EvaluationWrite, keep_parameters
from rllib_tools.evaluation.schedule import Schedule, StepLimit
from rllib_tools.output.episode_files import Stamp, env_write
from rllib_tools.runtime.feature import Feature
from rllib_tools.runtime.run import LiveRun, RecordedEvaluation, StoredFile
from rllib_tools.support.log import logger


class Evaluator(Feature):
    def __init__(self, run: LiveRun, options: EvaluationOptions) -> None:
        check_settings(run.config)
        if options.write_episodes != 0:
            run.writable_folder(options.output_dir)
        self._run = run
        self._generators = Generators()
        self._starts: dict[tuple[int, str], Episode] = {}
        self._early_policy: PolicyState | None = None
        self._with_critic = options.policy_outputs
        self._kept_envs: set[str] = set()
        self._kept_parameters: set[str] = set()
        self._num_counted = 0
        self._running = RunningState(run)
        self._limit = StepLimit(run)
        self._saved = run.saved[SAVED_KEY] = {}
        self._schedule: Schedule | None = None
        self._has_own_group = run.has_budget and run.algorithm.eval_env_runner_group is None
        if self._has_own_group:
            with self._generators.in_use():  # a runner seeds the global generators
                own = build_group(run)
            if own is not None:
                patches.set_evaluation_group(run.algorithm, own)
        group = run.algorithm.eval_env_runner_group
        if group is not None and run.has_budget and options.budget:
            self._schedule = run.add(Schedule(run, options.budget, self._limit))
        # A function of the user's that calls ours may count on RLlib's sync.
        if group is not None and run.config.custom_evaluation_function in (options, type(options)):
            patches.skip_connector_sync(group)

    def before_iteration(self) -> None:
        """Copies the policy for a parallel evaluation, before training goes on changing it."""
        run, interval = self._run, self._run.config.evaluation_interval
        is_due = interval and (run.iteration + 1) % interval == 0
        if is_due and run.config.evaluation_parallel_to_training:
            self._early_policy = self._running.policy(with_critic=self._with_critic)
        self._saved.clear()
        self._running.restore({})

    def watch_sampling(self, logged: Result) -> None:
        self._limit.note(logged)

    def before_save(self) -> None:
        """Adds to a checkpoint what `evaluate_checkpoint` needs and RLlib does not save."""
        run = self._run
        self._saved.clear()
        # The checkpoint is worth more than these additions.
        with run.guarded("before save", "Adding the env and connectors to a checkpoint"):
            self._saved.update(self._running.to_save())
            env = run.evaluation_config.env
            creator = private.registered_env(env) if isinstance(env, str) else None
            self._saved["env_creators"] = {env: cloudpickle.dumps(creator)} if creator else {}

    def after_restore(self) -> None:
        self._running.restore(self._saved)

    def evaluate(self, options: EvaluationOptions) -> list[Episode]:
        run = self._run
        if_cut, is_cut_early = why_cut(options.max_steps), False
        if options.max_steps == "auto":
            if_cut, is_cut_early = self._limit.explain(), self._limit.is_a_guess
            options = dataclasses.replace(options, max_steps=self._limit.steps)
        policy, self._early_policy = self._early_policy, None
        lacks_critic = options.policy_outputs and not self._with_critic
        if policy is None or lacks_critic or not run.is_inside_train:
            policy = self._running.policy(with_critic=options.policy_outputs)
        spec = dataclasses.replace(
            EvaluationSpec.of(options, write=self._is_due(options.write_every)),
            kept_envs=frozenset(self._kept_envs),
        )
        with self._open_pool(spec, policy) as pool:
            played = play_evaluation(pool, run.config, options, run.receive)
        run.latest_evaluation = RecordedEvaluation(
            policy.weights,
            connectors.nested(policy.connectors) if policy.connectors else None,
            saved={SAVED_KEY: {"normalisation": policy.normalisation}},
        )
        self._write(played, options, spec, policy.env_steps, run.latest_evaluation.file)
        played.warn(run.warn, if_cut)
        played.compare_starts(self._starts, run.warn, fresh_envs=options.fresh_envs)
        self._starts = played.starts
        if self._schedule is not None:
            self._schedule.note(sum(episode.length for episode in played.episodes))
        self._check_shortfall(played)
        faults = {"num_episodes_missing": played.num_missing, **run.faults.of_episodes()}
        num_cut = sum(episode.ending == "cut" for episode in played.episodes)
        faults["num_episodes_cut_early"] = num_cut if is_cut_early else 0
        metrics.report(run.metrics, played.episodes, played.logged, faults)
        return played.episodes

    def _is_due(self, write_every: int) -> bool:
        """Whether to write this evaluation. It counts by iteration, which a restore keeps."""
        interval = self._run.config.evaluation_interval
        if interval and self._run.is_inside_train:
            return bool(self._run.iteration // interval % write_every == 0)
        self._num_counted += 1
        return self._num_counted % write_every == 0

    @contextlib.contextmanager
    def _open_pool(self, spec: EvaluationSpec, policy: PolicyState) -> Iterator[RunnerPool]:
        config, group = self._run.evaluation_config, self._run.algorithm.eval_env_runner_group
        if group is not None and group.num_remote_env_runners():
            # Nobody has set a timeout for our own runner, whose episodes may well be slow.
            spec = dataclasses.replace(spec, exits_when_hung=self._has_own_group)
            yield RemotePool(group, config, lambda: self._restore_runners(group), spec, policy)
            return
        with self._generators.in_use(), contextlib.ExitStack() as stack:
            if group is None:
                # RLlib would borrow the training runner, and so reset and reseed training's envs.
                runner = build_runner(config)
                stack.callback(runner.stop)
                self._run.notices.brief(runner)
            else:
                runner = self._run.algorithm.eval_env_runner
            yield LocalPool(runner, spec, policy)

    def _restore_runners(self, group: EnvRunnerGroup) -> list[int]:
        algorithm = self._run.algorithm
        if self._run.config.is_online:
            restored = algorithm.restore_env_runners(group)
        else:  # `restore_env_runners` would do nothing
            restored = group.probe_unhealthy_env_runners()
        if restored:
            private.announce_restored_runners(algorithm, group, restored)
        return restored

    def _write(
        self,
        played: PlayedEvaluation,
        options: EvaluationOptions,
        spec: EvaluationSpec,
        env_steps: int,
        stored: StoredFile,
    ) -> None:
        run = self._run
        digest = keep_parameters(run, options, self._kept_parameters) if spec.write_below else None
        summaries = played.summaries_to_write(
            Stamp(run.run_id, run.trial, env_steps),
            evaluation_id=spec.evaluation_id,
            params_digest=digest,
            iteration=run.iteration,
            resumed_from=run.resumption and run.resumption.iteration,
            resumed_at=run.resumption and run.resumption.time,
        )
        run.faults.episodes.lost += played.report_lost(spec.write_below)
        if summaries:
            folder = run.folder(options.output_dir) / "episodes"
            tally = run.faults.episodes
            write = EvaluationWrite(summaries, played.spool, folder, options, stored, tally)
            run.writes.submit(write)
        for digest, pickled in played.envs.items():
            self._kept_envs.add(digest)
            tally = run.faults.callbacks["evaluation"]
            folder = run.folder(options.output_dir)
            run.writes.submit(env_write(folder, run.run_id, digest, pickled, tally))
        run.writes.flush()

    def _check_shortfall(self, played: PlayedEvaluation) -> None:
        run = self._run
        if played.num_missing:
            logger.error(
                "The evaluation of iteration %d is short: %d episodes were played and %d could "
                "not be. Its figures cover only those played. The last cause: %s",
                run.iteration,
                len(played.episodes),
                played.num_missing,
                played.problem,
            )
        skipped = private.count_skipped_evaluations(run.algorithm, not played.episodes)
        limit = getattr(run.config, "evaluation_error_after_n_consecutive_skips", None)
        if limit is not None and skipped >= limit:
            raise RuntimeError(
                f"{skipped} evaluations in a row played no episode. To train on regardless, set "
                "evaluation_error_after_n_consecutive_skips=None. The last cause: "
                f"{played.problem}"
            )
