"""Plays every variation of every checkpoint, for `evaluate` and `evaluate_checkpoint`."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from rllib_tools.analysis.replay import env_keys
from rllib_tools.analysis.replay.envs import Recipe
from rllib_tools.capture.env_pickle import recipe_of
from rllib_tools.evaluation.checkpoints import starting
from rllib_tools.evaluation.checkpoints.checkpoint import Checkpoint
from rllib_tools.evaluation.checkpoints.loading import load_checkpoint
from rllib_tools.evaluation.checkpoints.playing import (
    FinishedJob,
    Job,
    output_folder,
    play_checkpoint,
)
from rllib_tools.evaluation.checkpoints.remarks import Remark, remarks_on
from rllib_tools.evaluation.checkpoints.variations import Plan
from rllib_tools.output.folder import Folder
from rllib_tools.support import env_config, envs
from rllib_tools.support.arguments import listing

# Takes what is being done and the number of episodes, and yields a function for those done.
ShowProgress = Callable[[str, int], contextlib.AbstractContextManager[Callable[[int], None]]]
_NOT_BOOLS = ("no", "yes", "off", "on", "n", "y", "f", "t")


@dataclass
class Table:
    """The evaluations that one call has played.

    Attributes:
        rows: By label, in the order played.
        remarks: Each with the label of the row that it is about.
        env_notes: Name the checkpoints that were played on a different env than the first.
    """

    folder: Folder
    checkpoints: list[Checkpoint]
    rows: dict[str, FinishedJob] = field(default_factory=dict)
    remarks: list[tuple[str, Remark]] = field(default_factory=list)
    env_notes: list[str] = field(default_factory=list)


def play_all(plans: Sequence[Plan], shared: Job, show: ShowProgress) -> Table:
    """Plays each variation of each checkpoint. `shared` has the settings that all have."""
    # All are loaded first, so that a bad one does not show only after the others have played.
    checkpoints = [load_checkpoint(plan.checkpoint) for plan in plans]
    for plan, checkpoint in zip(plans, checkpoints, strict=True):
        _check_values(checkpoint, plan, shared)
    _check_given_keys(
        checkpoints, dataclasses.replace(shared, varied=plans[0].variations[-1].values)
    )
    table, first_rows = Table(output_folder(shared.options), checkpoints), []
    for plan, checkpoint in zip(plans, checkpoints, strict=True):
        rows: dict[str, FinishedJob] = {}
        for variation in plan.variations:
            job = dataclasses.replace(
                shared, varied=variation.values, name=plan.name, condition=variation.condition
            )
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
    starting.check_usable(list(rows.values()), job)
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
    """Says which checkpoints had another env than the first, given a row of each."""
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
    """Refuses text in the place of a bool among the values of `--vary`."""
    known = env_config.merged(checkpoint.evaluation_config().env_config, shared.env_config or {})
    before = dict(env_config.leaves(known))
    for path in plan.variations[0].values:
        for variation in plan.variations:
            value = variation.values[path]
            if isinstance(before.get(path), bool) and str(value).lower() in _NOT_BOOLS:
                raise ValueError(
                    f"{path} is true or false, and the text {value!r} would count as true. Write "
                    f"--vary {path}=false,true."
                )
