"""Scores checkpoints under each condition, for `evaluate` and `evaluate_checkpoint`."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from ray.rllib.offline import OutputWriter

from rllib_tools.analysis import statistics
from rllib_tools.analysis.query.picking import Episodes
from rllib_tools.analysis.replay import env_keys
from rllib_tools.analysis.replay.envs import Recipe
from rllib_tools.capture.env_pickle import recipe_of
from rllib_tools.evaluation.checkpoints import starting
from rllib_tools.evaluation.checkpoints.checkpoint import Checkpoint, load_checkpoint
from rllib_tools.evaluation.checkpoints.finding import find_checkpoint
from rllib_tools.evaluation.checkpoints.playing import (
    NUM_EPISODES,
    FinishedJob,
    Job,
    output_folder,
    play_checkpoint,
)
from rllib_tools.evaluation.checkpoints.recorded_starts import choose_starts
from rllib_tools.evaluation.checkpoints.remarks import Remark, remarks_on
from rllib_tools.evaluation.checkpoints.requirement import Requirement, check_recorded, judge
from rllib_tools.evaluation.checkpoints.variations import Plan
from rllib_tools.evaluation.options import EvaluationOptions
from rllib_tools.evaluation.policy.generators import Generators
from rllib_tools.output.folder import Folder
from rllib_tools.support import env_config, envs
from rllib_tools.support.arguments import listing
from rllib_tools.support.log import logger
from rllib_tools.support.paths import PathLike, Readable

# Takes what is being done and the number of episodes, and yields a function for those done.
ShowProgress = Callable[[str, int], contextlib.AbstractContextManager[Callable[[int], None]]]
_NOT_BOOLS = ("no", "yes", "off", "on", "n", "y", "f", "t")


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
    plan = Plan({job.name: found}, {"": {}})
    # The caller's own random numbers go on as if nothing had been played.
    with Generators().in_use():
        table = play_all(plan, job, lambda *_: contextlib.nullcontext(lambda done: None))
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


@dataclass
class Table:
    folder: Folder
    checkpoints: list[Checkpoint]
    rows: dict[str, FinishedJob] = field(default_factory=dict)  # by label, in the order played
    remarks: list[tuple[str, Remark]] = field(default_factory=list)  # each with its row's label
    env_notes: list[str] = field(default_factory=list)  # of those on another env than the first


def play_all(plan: Plan, shared: Job, show: ShowProgress) -> Table:
    """Plays each variation of each checkpoint. `shared` has the settings that all have."""
    # All are loaded first, so that a bad one does not show only after the others have played.
    checkpoints = list(map(load_checkpoint, plan.checkpoints.values()))
    for checkpoint in checkpoints:
        _check_values(checkpoint, plan, shared)
    *_, last_values = plan.conditions.values()
    _check_given_keys(checkpoints, dataclasses.replace(shared, varied=last_values))
    table, first_rows = Table(output_folder(shared.options), checkpoints), []
    for name, checkpoint in zip(plan.checkpoints, checkpoints, strict=True):
        rows: dict[str, FinishedJob] = {}
        for condition, values in plan.conditions.items():
            job = dataclasses.replace(shared, varied=values, name=name, condition=condition)
            rows |= _play_job(checkpoint, job, table.folder, show)
        table.rows |= rows
        table.remarks += _remarks(checkpoint, rows)
        first_rows.append(next(iter(rows.values())))
    table.env_notes += _env_notes(first_rows)
    return table


def _check_given_keys(checkpoints: Sequence[Checkpoint], job: Job) -> None:
    """Raises ValueError for a key of `--env-config` or `--vary` that no checkpoint's env reads.

    `--env-config` may set any key that a checkpoint has, so that all get one config.
    """
    own = [checkpoint.evaluation_config().env_config for checkpoint in checkpoints]
    new = env_config.new_paths(job.env_config or {}, own)
    if not new and not job.varied:
        return
    configs = map(job.config_for, checkpoints)
    recipes = (Recipe(**recipe_of(config, dict(config.env_config))) for config in configs)
    env_keys.refuse_unread(recipes, [*new, *job.varied])


def _play_job(
    checkpoint: Checkpoint, job: Job, folder: Folder, show: ShowProgress
) -> dict[str, FinishedJob]:
    """Plays a job. It gives several rows if its starts were recorded on several envs."""
    rows = {}
    for each in starting.jobs_for(checkpoint, job):
        with show(f"Playing {each.label}", each.episodes) as progress:
            row = play_checkpoint(checkpoint, each, folder, progress)
        rows[each.label] = dataclasses.replace(row, other_courses=starting.other_courses(row))
    all_differ = all(len(row.other_starts) == len(row.score.episodes) for row in rows.values())
    if all_differ and not job.names_env:
        raise ValueError(
            "No start is usable: each gave another first observation than its record has, so it "
            "is another start. The env's code may differ, or it may draw on more than its seed."
        )
    return rows


def _remarks(checkpoint: Checkpoint, rows: dict[str, FinishedJob]) -> list[tuple[str, Remark]]:
    """The remarks on one checkpoint. Its score is judged on the env nearest to training's."""
    training = checkpoint.training_config
    nearest = min(rows, key=lambda label: len(rows[label].score.env_changes(training)))
    starts = rows[nearest].job.starts
    if starts is None or not starts.entries:
        return [(nearest, remark) for remark in remarks_on(checkpoint, rows[nearest].score)]
    # Starts that were kept for being hard are no sample to set beside training's return.
    return [
        (label, Remark(note, is_warning=True))
        for label, finished in rows.items()
        for note in starting.start_notes(finished)
    ]


def _env_notes(rows: Sequence[FinishedJob]) -> Iterator[str]:
    first, *others = rows
    for row in others:
        pair = f"{row.job.label} and {first.job.label} were not played on one env"
        changes = row.score.env_changes(first.score.config)
        if envs.name_of(row.score.config.env) != envs.name_of(first.score.config.env):
            yield f"{pair}. To compare them, give --env."
        elif changes:
            keys = listing(changes, 5)
            yield f"{pair}: the configs differ in {keys}. To compare them, give --env-config."


def _check_values(checkpoint: Checkpoint, plan: Plan, shared: Job) -> None:
    known = env_config.merged(checkpoint.evaluation_config().env_config, shared.env_config or {})
    before = dict(env_config.leaves(known))
    for path in next(iter(plan.conditions.values())):
        for value in (values[path] for values in plan.conditions.values()):
            if isinstance(before.get(path), bool) and str(value).lower() in _NOT_BOOLS:
                raise ValueError(
                    f"{path} is true or false, and the text {value!r} would count as true. Write "
                    f"--vary {path}=false,true."
                )
