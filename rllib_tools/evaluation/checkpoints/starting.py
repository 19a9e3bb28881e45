"""Gives recorded starts the env that each had, and says where they began otherwise."""

import dataclasses
from collections.abc import Sequence

from rllib_tools.episodes.episode import Episode
from rllib_tools.evaluation.checkpoints import recipes
from rllib_tools.evaluation.checkpoints.checkpoint import Checkpoint
from rllib_tools.evaluation.checkpoints.playing import FinishedJob, Job
from rllib_tools.evaluation.checkpoints.recorded_starts import Starts
from rllib_tools.evaluation.checkpoints.variations import varied_in
from rllib_tools.runs.names import Label
from rllib_tools.support.checks import listing
from rllib_tools.support.env_config import REPLACE


def jobs_for(checkpoint: Checkpoint, job: Job) -> list[Job]:
    """The job, or if its starts are of several conditions, one for each of those."""
    if job.starts is None:
        return [job]
    if job.names_env:
        return [_with_starts(job, job.starts.on_one_env())]
    jobs = [_on_its_env(checkpoint, job, starts) for starts in job.starts.by_env()]
    labels = [each.label for each in jobs]
    if len(set(labels)) == len(labels):
        return jobs
    return [
        dataclasses.replace(each, condition=f"{each.condition} config={number}".strip())
        for number, each in enumerate(jobs, 1)
    ]


def check_usable(finished: Sequence[FinishedJob], asked: Job) -> None:
    """Raises ValueError if no episode had its recorded start, unless the user changed the env."""
    all_differ = all(len(each.other_starts) == len(each.score.episodes) for each in finished)
    if all_differ and not asked.names_env:
        raise ValueError(
            "No start is usable: each gave another first observation than its record has, so it "
            "is another start. The env's code may differ, or it may draw on more than its seed."
        )


def start_notes(finished: FinishedJob) -> list[str]:
    """Says which episodes did not begin as their records did, and of how many that is not known."""
    starts = finished.job.starts
    if starts is None or not starts.entries:
        return []
    notes = []
    if finished.other_starts:
        notes.append(
            f"{len(finished.other_starts)} of {len(starts.each)} had another start, since the "
            f"first observation is not the recorded one: {_names(finished.other_starts)}. The "
            "env's code may differ, or it may draw on more than its seed."
        )
    if finished.other_infos:
        notes.append(
            f"The reset's info is not the recorded one for {_names(finished.other_infos)}. If it "
            "holds more than a clock or a counter, these are other starts."
        )
    if finished.other_courses:
        notes.append(
            f"{len(finished.other_courses)} of {len(starts.each)} began as recorded, but the env "
            f"then answered the same actions otherwise: {_names(finished.other_courses)}. Its code "
            "may differ, it may keep state between episodes, or it may draw on more than its seed."
        )
    played_on = {episode.env_digest for episode in finished.score.episodes}
    num_elsewhere = sum(each.env_digest not in (None, *played_on) for each in starts.each)
    if num_elsewhere:
        notes.append(f"{num_elsewhere} starts were recorded on another env or config than this.")
    num_unknown = sum(start.observation is None for start in starts.each)
    if num_unknown:
        notes.append(
            f"{num_unknown} starts are not confirmed, as their records lack observations, or have "
            "them as another policy's NormalizeObservation left them."
        )
    return notes


def _on_its_env(checkpoint: Checkpoint, job: Job, starts: Starts) -> Job:
    """The job for starts of one env and config. Raises ValueError if those cannot be found."""
    summary = starts.each[0].summary
    if summary is None:
        return _with_starts(job, starts)
    values = recipes.recorded_env_config(summary, checkpoint)
    job = dataclasses.replace(
        job,
        env_config={**values, REPLACE: True},
        condition=Label.of(summary, has_name=False).condition,
        recorded_values=varied_in(summary),
    )
    return _with_starts(job, starts)


def _with_starts(job: Job, starts: Starts) -> Job:
    return dataclasses.replace(job, starts=starts, episodes=len(starts.each))


def _names(episodes: list[Episode]) -> str:
    names = [
        f"index {each.index}" if each.seed is None else f"seed {each.seed}" for each in episodes
    ]
    return listing(names, 6)
