"""Plays all that one `rllib-tools evaluate` asks for, and words the lines under its table."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from rllib_tools.analysis.replay import env_keys
from rllib_tools.analysis.replay.envs import Recipe
from rllib_tools.capture.env_pickle import recipe_of
from rllib_tools.evaluation.checkpoints import starting
from rllib_tools.evaluation.checkpoints.checkpoint import Checkpoint
from rllib_tools.evaluation.checkpoints.courses import other_courses
from rllib_tools.evaluation.checkpoints.loading import load_checkpoint
from rllib_tools.evaluation.checkpoints.playing import FinishedJob, Job, play_checkpoint
from rllib_tools.evaluation.checkpoints.remarks import Remark, remarks_on
from rllib_tools.evaluation.checkpoints.variations import Plan
from rllib_tools.output.folder import Folder
from rllib_tools.support import env_config, envs
from rllib_tools.support.checks import listing

# Takes what is being done and the number of episodes, and yields a function for those done.
ShowProgress = Callable[[str, int], contextlib.AbstractContextManager[Callable[[int], None]]]
_NOT_BOOLS = ("no", "yes", "off", "on", "n", "y", "f", "t")


@dataclass(frozen=True)
class Table:
    """The evaluations of one command, by label and in order, and the lines to print under them."""

    rows: dict[str, FinishedJob]
    notes: list[str]


def play_all(plans: Sequence[Plan], shared: Job, folder: Folder, show: ShowProgress) -> Table:
    """Plays each variation of each checkpoint. `shared` has the settings that all have."""
    # All are loaded first, so that a bad one does not show only after the others have played.
    checkpoints = [load_checkpoint(plan.checkpoint) for plan in plans]
    for plan, checkpoint in zip(plans, checkpoints, strict=True):
        _check_values(checkpoint, plan, shared)
    check_given_keys(
        checkpoints, dataclasses.replace(shared, varied=plans[0].variations[-1].values)
    )
    rows = {}
    notes = ["Actions were sampled." if shared.explore else "Actions were greedy."]
    first_rows = []
    for plan, checkpoint in zip(plans, checkpoints, strict=True):
        own: dict[str, FinishedJob] = {}
        for variation in plan.variations:
            job = dataclasses.replace(
                shared, varied=variation.values, name=plan.name, condition=variation.condition
            )
            own |= play_job(checkpoint, job, folder, show)
        rows.update(own)
        first_rows.append(next(iter(own.values())))
        notes += [f"{label}: {remark.text}" for label, remark in remarks_under(checkpoint, own)]
    return Table(rows, [*notes, *_env_notes(first_rows)])


def check_given_keys(checkpoints: Sequence[Checkpoint], job: Job) -> None:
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


def play_job(
    checkpoint: Checkpoint, job: Job, folder: Folder, show: ShowProgress
) -> dict[str, FinishedJob]:
    """Plays a job. It has several rows, by their labels, if its starts are of several envs."""
    rows = {}
    for each in starting.jobs_for(checkpoint, job):
        with show(f"Playing {each.label}", each.episodes) as progress:
            finished = play_checkpoint(checkpoint, each, folder, progress)
        rows[each.label] = dataclasses.replace(finished, other_courses=other_courses(finished))
    starting.check_usable(list(rows.values()), job)
    return rows


def remarks_under(checkpoint: Checkpoint, rows: dict[str, FinishedJob]) -> list[tuple[str, Remark]]:
    """What there is to say about the rows of one checkpoint, each with the label of its row."""
    nearest = _nearest_to_training(checkpoint, rows)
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


def _nearest_to_training(checkpoint: Checkpoint, rows: dict[str, FinishedJob]) -> str:
    """The label of the variation whose env differs least from training's."""
    training = checkpoint.training_config
    return min(rows, key=lambda label: len(rows[label].score.env_changes(training)))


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
