"""Gives each recorded start the env that it had, and finds the episodes that went differently."""

import dataclasses
import math

from rllib_tools.analysis.difference import Difference, parting
from rllib_tools.analysis.query.copies import COMPARED
from rllib_tools.analysis.query.picking import Episodes
from rllib_tools.episodes.codec.fingerprint import fingerprint
from rllib_tools.episodes.episode import Episode, without_scaled_observations, without_steps
from rllib_tools.evaluation.checkpoints import recipes
from rllib_tools.evaluation.checkpoints.checkpoint import Checkpoint
from rllib_tools.evaluation.checkpoints.playing import FinishedJob, Job
from rllib_tools.evaluation.checkpoints.recorded_starts import RecordedStart, Starts
from rllib_tools.evaluation.checkpoints.variations import varied_in
from rllib_tools.runs.names import Label
from rllib_tools.support.arguments import listing
from rllib_tools.support.env_config import REPLACE
from rllib_tools.support.grouping import grouped

# A file of starts is played on other machines, whose last digits may differ.
_ROUNDING = 1e-5


def jobs_for(checkpoint: Checkpoint, job: Job) -> list[Job]:
    """The job, or if its starts are of several conditions, one for each of those."""
    if job.starts is None:
        return [job]
    if job.names_env:  # then starts that differ only in their env are one
        alike = grouped(job.starts.each, lambda start: (start.seed, fingerprint(start.rng_state)))
        return [_with_starts(job, [own[0] for own in alike.values()])]
    by_env = grouped(job.starts.each, lambda start: start.env_digest)
    jobs = [_on_its_env(checkpoint, job, starts) for starts in by_env.values()]
    labels = [each.label for each in jobs]
    if len(set(labels)) == len(labels):
        return jobs
    return [
        dataclasses.replace(each, condition=f"{each.condition} config={number}".strip())
        for number, each in enumerate(jobs, 1)
    ]


def other_courses(finished: FinishedJob) -> list[Episode]:
    """The episodes that began as recorded, but diverged before any action did: hidden state."""
    job = finished.job
    if job.starts is None or job.starts.source is None:
        return []
    if finished.path is None or job.options.writer is not None:
        return []
    written = Episodes(finished.path)
    began_otherwise = {episode.index for episode in finished.other_starts}
    played, recorded = [], []
    for entry in written.stored:
        record = job.starts.each[entry.index].entry
        assert record is not None
        env_was_changed = record.env_digest not in (None, entry.env_digest)
        if entry.index not in began_otherwise and not env_was_changed:
            played.append(entry)
            recorded.append(record)
    pairs = zip(
        written.load_each(played, parts=COMPARED),
        job.starts.source.load_each(recorded, parts=COMPARED),
        strict=True,
    )
    return [without_steps(now) for now, before in pairs if _env_answered_otherwise(now, before)]


def _env_answered_otherwise(now: Episode, before: Episode) -> bool:
    if now.actions is None or before.actions is None:
        return False
    parted = parting(without_scaled_observations(before), now)
    if parted is None or parted.field == "length":
        if "cut" in (now.ending, before.ending):
            return False
        is_known = None not in (now.success, before.success)
        return parted is not None or (is_known and now.success != before.success)
    return not parted.field.startswith("action") and not _is_excused(parted)


def _is_excused(parted: Difference) -> bool:
    """Whether it is only rounding, or a value that was not finite, which a mended env has not."""
    try:
        now, before = float(parted.replayed), float(parted.recorded)
    except ValueError:
        return False
    is_close = math.isclose(now, before, rel_tol=_ROUNDING, abs_tol=_ROUNDING)
    return is_close or not math.isfinite(before)


def start_notes(finished: FinishedJob) -> list[str]:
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


def _on_its_env(checkpoint: Checkpoint, job: Job, starts: list[RecordedStart]) -> Job:
    """The job for starts of one env and config. Raises ValueError if those cannot be found."""
    summary = starts[0].summary
    if summary is not None:
        job = dataclasses.replace(
            job,
            env_config={**recipes.recorded_env_config(summary, checkpoint), REPLACE: True},
            condition=Label.of(summary, has_name=False).condition,
            recorded_values=varied_in(summary),
        )
    return _with_starts(job, starts)


def _with_starts(job: Job, each: list[RecordedStart]) -> Job:
    starts = Starts(each, job.starts.source if job.starts else None)
    return dataclasses.replace(job, starts=starts, episodes=len(each))


def _names(episodes: list[Episode]) -> str:
    names = (f"index {e.index}" if e.seed is None else f"seed {e.seed}" for e in episodes)
    return listing(names, 6)
