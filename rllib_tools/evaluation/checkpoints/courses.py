"""Finds the starts that only look like the recorded ones, since the env has hidden state."""

import math

from rllib_tools.analysis.difference import Difference, parting
from rllib_tools.analysis.query.picking import Episodes
from rllib_tools.episodes.codec.record import Parts
from rllib_tools.episodes.episode import Episode, without_scaled_observations, without_steps
from rllib_tools.evaluation.checkpoints.playing import FinishedJob

# Infos are left out, since they often hold a clock.
_COMPARED = Parts(("observations", "actions", "rewards"), ("observations", "actions"))
# A file of starts is played on other machines, whose last digits may differ.
_ROUNDING = 1e-5


def other_courses(finished: FinishedJob) -> list[Episode]:
    """The episodes that began as recorded, and left their record before their actions did."""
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
        written.load_each(played, parts=_COMPARED),
        job.starts.source.load_each(recorded, parts=_COMPARED),
        strict=True,
    )
    return [without_steps(now) for now, before in pairs if _env_answered_otherwise(now, before)]


def _env_answered_otherwise(now: Episode, before: Episode) -> bool:
    if now.actions is None or before.actions is None:
        return False
    parted = parting(now, without_scaled_observations(before))
    if parted is None or parted.field == "length":
        if "cut" in (now.ending, before.ending):
            return False
        is_known = None not in (now.success, before.success)
        return parted is not None or (is_known and now.success != before.success)
    return not parted.field.startswith("action") and not _is_excused(parted)


def _is_excused(parted: Difference) -> bool:
    """Whether it is only rounding, or a value that was not finite, which a mended env has not."""
    try:
        now, before = float(parted.one), float(parted.other)
    except ValueError:
        return False
    is_close = math.isclose(now, before, rel_tol=_ROUNDING, abs_tol=_ROUNDING)
    return is_close or not math.isfinite(before)
