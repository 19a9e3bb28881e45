"""Plays all that one `rllib-tools evaluate` asks for, and words the lines under its table."""

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rllib_tools.evaluation.checkpoints.checkpoint import Checkpoint
from rllib_tools.evaluation.checkpoints.loading import load_checkpoint
from rllib_tools.evaluation.checkpoints.playing import FinishedJob, Job, play_checkpoint
from rllib_tools.evaluation.checkpoints.recorded_starts import start_notes
from rllib_tools.evaluation.checkpoints.remarks import remarks_on
from rllib_tools.evaluation.checkpoints.variations import Plan
from rllib_tools.output.folder import Folder
from rllib_tools.support import env_config
from rllib_tools.support.log import logger

# Takes what is being done and the number of episodes, and yields a function for those done.
ShowProgress = Callable[[str, int], contextlib.AbstractContextManager[Callable[[int], None]]]


@dataclass(frozen=True)
class Table:
    """The evaluations of one command, by label and in order, and the lines to print under them."""

    rows: dict[str, FinishedJob]
    notes: list[str]


def play_all(plans: Sequence[Plan], shared: Job, folder: Folder, show: ShowProgress) -> Table:
    """Plays each variation of each checkpoint. `shared` has the settings that all have."""
    # All are loaded first, so that a bad one does not show only after the others have played.
    checkpoints = [load_checkpoint(plan.checkpoint) for plan in plans]
    rows = {}
    notes = ["Actions were sampled." if shared.explore else "Actions were greedy."]
    for plan, checkpoint in zip(plans, checkpoints, strict=True):
        _warn_of_new_keys(checkpoint, plan, shared)
        own = {}
        for variation in plan.variations:
            job = dataclasses.replace(shared, varied=variation.values, label=variation.label)
            with show(f"Playing {job.label}", job.episodes) as progress:
                own[job.label] = play_checkpoint(checkpoint, job, folder, progress)
        rows.update(own)
        if shared.starts is not None:
            # Chosen starts are no fair sample, so training's return says nothing about them.
            for label, finished in own.items():
                remarks = start_notes(shared.starts, finished.other_starts)
                notes += [f"{label}: {remark}" for remark in remarks]
            continue
        label = _nearest_to_training(checkpoint, own)
        notes += [f"{label}: {each.text}" for each in remarks_on(checkpoint, own[label].score)]
    return Table(rows, notes)


def _nearest_to_training(checkpoint: Checkpoint, rows: dict[str, FinishedJob]) -> str:
    """The label of the variation whose env differs least from training's."""
    training = checkpoint.training_config
    return min(rows, key=lambda label: len(rows[label].score.env_changes(training)))


def _warn_of_new_keys(checkpoint: Checkpoint, plan: Plan, shared: Job) -> None:
    known = env_config.merged(checkpoint.evaluation_config().env_config, shared.env_config)
    for path in plan.variations[0].values:
        if not env_config.has_path(known, path):
            logger.warning(
                "The checkpoint's env_config has no key %r. If the rows are all alike, the env may "
                "ignore it.",
                path,
            )
