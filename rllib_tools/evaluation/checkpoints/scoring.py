"""`evaluate_checkpoint`."""

import contextlib
import datetime
import logging
import math
import os
import posixpath
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import gymnasium
import ray
from ray import tune
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.env.env_runner_group import EnvRunnerGroup
from ray.rllib.offline import OutputWriter

from rllib_tools.capture import messages
from rllib_tools.compat import private
from rllib_tools.evaluation import metrics
from rllib_tools.evaluation.checkpoints.checkpoint import Checkpoint, Env
from rllib_tools.evaluation.checkpoints.finding import find_checkpoint
from rllib_tools.evaluation.options import EvaluationOptions
from rllib_tools.evaluation.policy import connectors
from rllib_tools.evaluation.policy.generators import Generators
from rllib_tools.evaluation.pools.batch import EvaluationSpec
from rllib_tools.evaluation.pools.playing import play_evaluation
from rllib_tools.evaluation.pools.remote_pool import RemotePool
from rllib_tools.evaluation.pools.runner_pool import LocalPool, RunnerPool, build_runner
from rllib_tools.evaluation.saving import EvaluationWrite
from rllib_tools.output.episode_files import publish_env
from rllib_tools.output.folder import Folder
from rllib_tools.output.write import Tally
from rllib_tools.runtime.run import StoredFile
from rllib_tools.support import checks
from rllib_tools.support.log import WarnOnce, logger
from rllib_tools.support.paths import PathLike, Readable

# Sub-envs side by side, where that is quicker and changes no action.
_MANY_ENVS = 16


@dataclass(frozen=True)
class CheckpointEvaluation:
    """What `evaluate_checkpoint` returns.

    Attributes:
        path: The file of the episodes, which `read_episodes` takes. None if none was written.
        episode_return_mean: Over all episodes that were played.
        num_missing: Episodes that could not be played, and are not in the mean.
    """

    path: str | None
    episode_return_mean: float
    num_missing: int


@dataclass(frozen=True, kw_only=True)
class Job:
    """One evaluation of a checkpoint. `evaluate_checkpoint` says what each field means."""

    episodes: int
    explore: bool
    env: Env | None
    env_config: Mapping[str, object]
    label: str
    num_env_runners: int
    options: EvaluationOptions

    def __post_init__(self) -> None:
        checks.whole_number("episodes", self.episodes)
        checks.whole_number("num_env_runners", self.num_env_runners, least=0)
        checks.flag("explore", self.explore)
        if not isinstance(self.label, str) or not isinstance(self.env_config, Mapping):
            raise TypeError("label must be text, and env_config a dict.")


def evaluate_checkpoint(
    checkpoint: Readable,
    episodes: int = 100,
    *,
    seed: int | Literal["fresh"] | None = 1_000_000,
    explore: bool = False,
    env: Env | None = None,
    env_config: Mapping[str, object] | None = None,
    label: str | None = None,
    num_env_runners: int = 0,
    output_dir: "PathLike | None" = None,
    max_steps: int = 100_000,
    fields: Sequence[str] | None = None,
    write_episodes: int | None = None,
    compression: Literal["gzip", "zstd"] | None = None,
    writer: Callable[[str], OutputWriter] | None = None,
    fresh_envs: bool = False,
    policy_outputs: bool = True,
) -> CheckpointEvaluation:
    """Plays a checkpoint as `RecordEvaluation` would, and writes the episodes down.

    A checkpoint is a pickle, so this runs code from it. The arguments that are not listed here are
    those of `RecordEvaluation`.

    Args:
        checkpoint: A checkpoint, a trial's folder for its latest one, or best/; local or a URI.
        episodes: How many to play.
        explore: Samples actions, from a generator that `seed` starts. Otherwise they are greedy.
        env: A Gymnasium id, a class or a factory, or one as `module:name`, in place of its own.
        env_config: Values that replace those in the checkpoint's `env_config`.
        label: The name that tables show. By default that of the folder given.
        num_env_runners: Plays on this many runners on Ray. With 0, no Ray starts.
        output_dir: By default a new folder in `evaluations/`.
    """
    options = EvaluationOptions(
        seed=seed,
        max_steps=max_steps,
        fields=fields,
        write_episodes=write_episodes,
        compression=compression,
        writer=writer,
        output_dir=output_dir,
        fresh_envs=fresh_envs,
        policy_outputs=policy_outputs,
    )
    found = find_checkpoint(checkpoint)
    job = Job(
        episodes=episodes,
        explore=explore,
        env=env,
        env_config={} if env_config is None else env_config,
        label=posixpath.basename(found.given.path) if label is None else label,
        num_env_runners=num_env_runners,
        options=options,
    )
    # The caller's own random numbers go on as if nothing had been played.
    with Generators().in_use():
        return play_checkpoint(Checkpoint(found), job, output_folder(options))


def output_folder(options: EvaluationOptions) -> Folder:
    if options.output_dir is not None:
        return Folder.at(options.output_dir, shared=True)
    return Folder.at(f"evaluations/{datetime.datetime.now():%Y-%m-%d_%H-%M-%S}", shared=True)


def play_checkpoint(
    checkpoint: Checkpoint, job: Job, folder: Folder, progress: Callable[[int], None] | None = None
) -> CheckpointEvaluation:
    """`progress` gets the number of episodes played so far."""
    options, warn = job.options, WarnOnce()
    config = checkpoint.config(job.env, job.env_config)
    config.evaluation(evaluation_duration=job.episodes, evaluation_duration_unit="episodes")
    config.evaluation_sample_timeout_s = math.inf
    config.env_runners(explore=job.explore)
    # Each runner seeds its generators with this, and its index.
    config.debugging(seed=options.seed % 2**30 if isinstance(options.seed, int) else None)

    def receive(message: messages.Message) -> None:
        if message.channel == messages.WARNINGS:  # the rest is for the old run's callbacks
            warn.each(message.contents)

    spec = EvaluationSpec.of(options)
    with _open_pool(checkpoint, config, job, spec) as pool:
        if spec.write_below:
            folder.check_writable()
        outcome = play_evaluation(pool, config, options, receive, progress)
    if not outcome.episodes:
        raise ValueError(f"No episode could be played: {outcome.problem}")
    outcome.warn(warn, options.max_steps)
    if outcome.num_missing:
        logger.error("%d episodes could not be played: %s", outcome.num_missing, outcome.problem)

    run_id, stored = f"run-{uuid.uuid4().hex[:12]}", StoredFile()
    summaries = outcome.summaries_to_write(
        run_id=run_id,
        trial="default",
        evaluation_id=spec.evaluation_id,
        iteration=checkpoint.iteration,
        env_steps_trained=checkpoint.env_steps,
        checkpoint=str(checkpoint.folder),
        label=job.label,
    )
    if num_lost := min(len(outcome.episodes), spec.write_below) - len(summaries):
        logger.error("%d episodes are too large to hold or write.", num_lost)
    with contextlib.closing(outcome.spool):
        if summaries:
            write = EvaluationWrite(
                summaries, outcome.spool, folder / "episodes", options, stored, Tally()
            )
            write.perform(lambda: None)
    for digest, pickled in outcome.envs.items():
        publish_env(folder, run_id, digest, pickled)
    mean = metrics.mean([episode.episode_return for episode in outcome.episodes])
    return CheckpointEvaluation(stored.path, mean, outcome.num_missing)


@contextlib.contextmanager
def _open_pool(
    checkpoint: Checkpoint, config: AlgorithmConfig, job: Job, spec: EvaluationSpec
) -> Iterator[RunnerPool]:
    """Also with remote runners, a local one comes first: a mistake shows there at once."""
    with contextlib.ExitStack() as stack:
        try:
            runner = build_runner(config)
        except Exception as error:
            raise ValueError(
                f"Cannot build the env: {error!r}. See --env and --env-config."
            ) from error
        stack.callback(runner.stop)
        policy = checkpoint.policy(runner)
        # With other actions, the size of a batch would change their last bits.
        is_discrete = isinstance(
            getattr(runner.env, "single_action_space", None), gymnasium.spaces.Discrete
        )
        # An env of the user's may be heavy, or unable to run beside another.
        is_plain = config.env in gymnasium.registry and not private.registered_env(str(config.env))
        many = min(_MANY_ENVS, math.ceil(job.episodes / max(1, job.num_env_runners)))
        if (
            is_discrete
            and is_plain
            and not connectors.may_drift(policy.connectors)
            and many > runner.num_envs
        ):
            config.env_runners(num_envs_per_env_runner=many)
            if not job.num_env_runners:
                stack.close()
                runner = build_runner(config)
                stack.callback(runner.stop)
        if not job.num_env_runners:
            yield LocalPool(runner, spec, policy)
            return
        stack.close()
        group = _start_group(config, job.num_env_runners)
        stack.callback(group.stop)
        yield RemotePool(group, config, group.probe_unhealthy_env_runners, spec, policy)


def _start_group(config: AlgorithmConfig, size: int) -> EnvRunnerGroup:
    creator = private.registered_env(config.env) if isinstance(config.env, str) else None
    if not ray.is_initialized():
        dashboard = None if "RAY_ADDRESS" in os.environ else False
        ray.init(logging_level=logging.ERROR, include_dashboard=dashboard)
    if creator is not None:
        tune.register_env(str(config.env), creator)  # now for the whole cluster
    # Runners that ask for CPUs which are not free would wait for ever.
    cpus = 1 if ray.available_resources().get("CPU", 0) >= size else 0
    config.env_runners(num_env_runners=size, num_cpus_per_env_runner=cpus)
    return EnvRunnerGroup(config=config, local_env_runner=False)
