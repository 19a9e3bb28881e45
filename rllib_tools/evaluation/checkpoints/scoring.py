"""`evaluate_checkpoint`, which scores one checkpoint from Python."""

import contextlib
import posixpath
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from ray.rllib.offline import OutputWriter

from rllib_tools.analysis.query.picking import Episodes
from rllib_tools.evaluation import metrics
from rllib_tools.evaluation.checkpoints.finding import find_checkpoint
from rllib_tools.evaluation.checkpoints.loading import load_checkpoint
from rllib_tools.evaluation.checkpoints.playing import NUM_EPISODES, Job, output_folder
from rllib_tools.evaluation.checkpoints.recorded_starts import choose_starts
from rllib_tools.evaluation.checkpoints.requirement import Requirement, check_recorded, judge
from rllib_tools.evaluation.checkpoints.table import check_given_keys, play_job, remarks_under
from rllib_tools.evaluation.options import EvaluationOptions
from rllib_tools.evaluation.policy.generators import Generators
from rllib_tools.support.log import logger
from rllib_tools.support.paths import PathLike, Readable


@dataclass(frozen=True)
class CheckpointEvaluation:
    """What `evaluate_checkpoint` returns.

    Attributes:
        path: The file of the episodes, which `read_episodes` takes. None if none was written,
            and their folder if `starts` has several conditions.
        episode_return_mean: Over the episodes that were played, with copies counted once.
        num_missing: Episodes that could not be played, and are not in the mean.
        training_return: The mean return that training had reported at this checkpoint, if any.
        num_other_starts: Episodes of `starts` whose first observation is not the recorded one, or
            in which the env answered the recorded actions otherwise.
        requirement: With `require`, its `is_met` and its `failures`. It prints as the command does.
    """

    path: str | None
    episode_return_mean: float
    num_missing: int
    training_return: float | None = None
    num_other_starts: int = 0
    requirement: Requirement | None = None


def evaluate_checkpoint(
    checkpoint: Readable,
    episodes: int | None = None,
    *,
    seed: int | Literal["fresh"] | None = 1_000_000,
    seeds: Iterable[int] | str | None = None,
    starts: "Readable | None" = None,
    require: str | None = None,
    explore: bool = False,
    env: str | Callable[..., object] | None = None,
    env_config: Mapping[str, object] | None = None,
    label: str | None = None,
    num_env_runners: int = 0,
    num_envs: int | None = None,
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
        episodes: How many to play. By default 100.
        seeds: The seeds to play, in place of `episodes` and `seed`.
        starts: A file or folder of episodes whose starts are played, in place of those.
        require: A condition, as for `--where`, that each episode is to meet.
        explore: Samples actions, from a generator that `seed` starts. Otherwise they are greedy.
        env: A Gymnasium id, a class or a factory, or one as `module:name`, in place of its own.
        env_config: Values to lay over the checkpoint's `env_config`. Nested dicts merge.
        label: The name that tables show. By default that of the folder given.
        num_env_runners: Plays on this many runners on Ray. With 0, no Ray starts.
        num_envs: How many envs a runner steps at once. By default as many as in the run.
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
    chosen = choose_starts(seeds, starts, names_a_number=episodes is not None)
    job = Job(
        episodes=len(chosen.each) if chosen else (NUM_EPISODES if episodes is None else episodes),
        starts=chosen,
        explore=explore,
        env=env,
        env_config=env_config,
        name=posixpath.basename(found.given.path) if label is None else label,
        num_env_runners=num_env_runners,
        num_envs=num_envs,
        options=options,
    )
    if require is not None:
        check_recorded(require, job)
    # The caller's own random numbers go on as if nothing had been played.
    with Generators().in_use():
        loaded = load_checkpoint(found)
        check_given_keys([loaded], job)
        folder = output_folder(options)
        rows = play_job(loaded, job, folder, lambda *_: contextlib.nullcontext(lambda done: None))
    for row_label, remark in remarks_under(loaded, rows):
        if remark.is_warning:
            logger.warning("%s scored %.4g. %s", row_label, rows[row_label].score.mean, remark.text)
    finished = list(rows.values())
    returns = [value for each in finished for value in each.score.returns]
    requirement = None
    if require is not None:
        requirement = judge(require, finished, Episodes(folder.uri))
    return CheckpointEvaluation(
        path=finished[0].path if len(finished) == 1 else str(folder),
        episode_return_mean=metrics.mean(returns),
        num_missing=sum(each.num_missing for each in finished),
        training_return=loaded.training_return,
        num_other_starts=sum(each.num_other_starts for each in finished),
        requirement=requirement,
    )
