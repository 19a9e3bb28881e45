"""Where the page opens: at which episode, and within an episode at which step and series."""

import contextlib
from collections.abc import Callable

import numpy as np

from rllib_tools.analysis.difference import parting
from rllib_tools.analysis.query.picking import score
from rllib_tools.analysis.query.where.condition import Condition
from rllib_tools.analysis.query.where.search import place_of
from rllib_tools.episodes.episode import Episode
from rllib_tools.episodes.incidents import CRASHES
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.episodes.series.flatten import Series
from rllib_tools.runs.names import RECORDED
from rllib_tools.viewer.contents import Contents


def goodness(contents: Contents) -> Callable[[Entry], float]:
    """Ranks episodes by the page's metric. One without a value comes last."""
    if contents.metric.is_return or not contents.entries:
        return score
    scores = contents.episodes.scores(contents.entries, contents.metric)
    return lambda entry: scores.goodness(entry) if entry in scores.values else np.inf


def opening_key(contents: Contents, trial: str) -> str | None:
    """Where a trial opens: at the worst of its last evaluation, or at its latest incident."""
    if trial in contents.latest:
        return contents.keys[min(contents.latest[trial], key=goodness(contents))]
    own = [entry for entry in contents.incidents if contents.trial_of(entry) == trial]
    return contents.keys[max(own, key=lambda entry: entry.written_at or "")] if own else None


def first_key(contents: Contents) -> str | None:
    """The episode that was asked for with --worst or --best, or a handover's last good branch."""
    pick, answer = contents.pick, contents.answer
    if contents.entries and (pick.worst or pick.best):
        return contents.keys[(min if pick.worst else max)(contents.entries, key=goodness(contents))]
    step = None if answer is None else answer.last_good_step
    branches = (e for e in contents.entries if step is not None and e.branched_at == step)
    return next((contents.keys[entry] for entry in branches), None)


def named_pair(contents: Contents) -> dict[str, object] | None:
    """Two episodes that were named by their ids open on each other, where they part."""
    if len(contents.pick.ids) != 2 or len(contents.entries) != 2:
        return None
    found = parting(*map(contents.load, contents.entries))
    over, episode = (contents.keys[entry] for entry in contents.entries)
    step, series = (None, []) if found is None else (found.step, [found.field, f"{found.field}/*"])
    return {"episode": episode, "over": over, "step": step, "series": series}


def series_in(text: str) -> list[str]:
    return [name.text for name in Condition(text).names if name.is_series]


def focus(
    contents: Contents, entry: Entry, episode: Episode, numbers: dict[str, Series]
) -> dict[str, object]:
    """The step and the series that an episode was kept or picked for, and a sentence on that."""
    if entry.incident in CRASHES:
        spoilt = [n for n, own in numbers.items() if not np.isfinite(float(own.values[-1]))]
        return {"opens_at": episode.length, "first": spoilt[:4], "why": None}
    condition = contents.pick.where or episode.when
    with contextlib.suppress(ValueError):  # a record's condition may be anything
        if condition is not None:
            step, series = place_of(condition, entry, contents.episodes_of(entry).loader)
            why = None if step is None else f"`{condition}` first holds at step {step}."
            return {"opens_at": step or 0, "first": series, "why": why}
    if (step := entry.branched_at) is not None:
        why = f"The other policy chooses at step {step}, and its action shows at step {step + 1}."
        first = [*series_in(contents.metric.text), "action/*"]
        return {"opens_at": 0, "first": first, "why": None if entry.label == RECORDED else why}
    return {"opens_at": 0, "first": [], "why": None}
