"""`evaluate_checkpoint`, which scores one checkpoint from Python."""

import contextlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from ray.rllib.offline import OutputWriter

from rllib_tools.analysis import statistics
from rllib_tools.analysis.query.picking import Episodes
from rllib_tools.evaluation.checkpoints.finding import find_checkpoint
from rllib_tools.evaluation.checkpoints.playing import NUM_EPISODES, Job
from rllib_tools.evaluation.checkpoints.recorded_starts import choose_starts
from rllib_tools.evaluation.checkpoints.requirement import Requirement, check_recorded, judge
from rllib_tools.evaluation.checkpoints.table import play_all
from rllib_tools.evaluation.checkpoints.variations import Plan, Variation
from rllib_tools.evaluation.options import EvaluationOptions
from rllib_tools.evaluation.policy.generators import Generators
from rllib_tools.support.log import logger
from rllib_tools.support.paths import PathLike, Readable


@dataclass(frozen=True)
class CheckpointEvaluation:
    """The result of `evaluate_checkpoint`.

    Attributes:
        path: The episode file, for `read_episodes`. It is None if no file was written, and the
            output folder if `starts` holds episodes from several env configs.
        episode_return_mean: The mean return. Episodes that sub-envs duplicated count once.
        num_missing: The number of episodes that could not be played. They are not in the mean.
        training_return: The mean return that training reported at this checkpoint, if known.
        num_other_starts: With `starts`, the number of episodes whose first observation differs from
            the recorded one, or in which the env responded differently to the recorded actions.
        requirement: With `require`, whether it was met and which episodes failed.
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
    """Plays a checkpoint as `RecordEvaluation` would, and records the episodes.

    A checkpoint is a pickle, so loading it runs code. Arguments that are not listed here mean the
    same as in `RecordEvaluation`.

    Args:
        checkpoint: The path or URI of a checkpoint, of best/, or of a trial's folder. For a trial,
            the latest checkpoint is played.
        episodes: How many to play. By default 100.
        seeds: The seeds to play, in place of `episodes` and `seed`.
        starts: A file or folder of episodes to take the starts from, in place of seeds.
        require: A condition, as for `--where`, that every episode must meet.
        explore: Samples actions, from a generator that `seed` starts. Otherwise they are greedy.
        env: Replaces the checkpoint's env: a Gymnasium id, a class, a factory or `module:name`.
        env_config: Overrides for the checkpoint's `env_config`. Nested dicts are merged.
        label: The name that tables show. By default the name of the checkpoint's folder.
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
    job = Job(
        starts=choose_starts(seeds, starts, names_a_number=episodes is not None),
        episodes=NUM_EPISODES if episodes is None else episodes,
        explore=explore,
        env=env,
        env_config=env_config,
        name=found.given.name if label is None else label,
        num_env_runners=num_env_runners,
        num_envs=num_envs,
        options=options,
    )
    if require is not None:
        check_recorded(require, job)
    plan = Plan(found, job.name, [Variation({}, "")])
    # The caller's own random numbers go on as if nothing had been played.
    with Generators().in_use():
        table = play_all([plan], job, lambda *_: contextlib.nullcontext(lambda done: None))
    for name, remark in table.remarks:
        if remark.is_warning:
            logger.warning("%s scored %.4g. %s", name, table.rows[name].score.mean, remark.text)

    rows = list(table.rows.values())
    return CheckpointEvaluation(
        path=rows[0].path if len(rows) == 1 else str(table.folder),
        episode_return_mean=statistics.mean([value for row in rows for value in row.score.returns]),
        num_missing=sum(row.num_missing for row in rows),
        training_return=table.checkpoints[0].training_return,
        num_other_starts=sum(row.num_other_starts for row in rows),
        requirement=None if require is None else judge(require, rows, Episodes(table.folder.uri)),
    )
