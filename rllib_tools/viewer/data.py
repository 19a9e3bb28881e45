"""What goes into the report: every summary, and as much step data as fits."""

import itertools
import math
import random
from typing import Any

import numpy as np
import orjson

from rllib_tools.analysis.query import Episodes, score
from rllib_tools.analysis.step_table import Flattener
from rllib_tools.episodes.episode import Episode
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.episodes.series.flatten import Flat, Series
from rllib_tools.support.paths import describe

STEP_BYTES = 12_000_000
MAX_POINTS = 600
MAX_SERIES = 100
MAX_BANDS = 300
RULE = "each evaluation's worst episode, then its first, then its best, then the rest by index"


def gather(episodes: Episodes, entries: list[Entry], flatten: Flattener) -> dict[str, Any]:
    if episodes.incidents:
        raise ValueError("A report is of evaluations. See incidents with `ls`, `show` or `trace`.")
    trials = {name: i for i, name in enumerate(dict.fromkeys(map(episodes.trial_of, entries)))}
    steps = _step_data(episodes, entries, flatten)
    notes = []
    if len(steps) < len(entries):
        notes.append(
            f"To keep this file small, only {len(steps):,} of the {len(entries):,} episodes have "
            f"their steps in it: {RULE}. The others are the pale dots. For those, make a report "
            "of fewer episodes, with --iteration, --trial or --seed."
        )
    groups = episodes.evaluations(entries).values()
    if partial := sum(
        len(own) < (own[0].num_played or 0) + (own[0].num_missing or 0) for own in groups
    ):
        notes.append(
            f"{partial:,} evaluations are here only in part, and their means are of that part."
        )
    if episodes.num_superseded:
        notes.append(
            f"{episodes.num_superseded:,} episodes are left out: later evaluations replace them."
        )
    if abandoned := episodes.abandoned.difference(entries):
        notes.append(
            f"{len(abandoned):,} episodes are left out: training went back to a checkpoint from "
            "before them."
        )
    if odd := sum(not math.isfinite(entry.episode_return) for entry in entries):
        notes.append(
            f"{odd:,} episodes have a return that is not finite. They are in the table only."
        )
    return {
        "source": describe(episodes.path).rstrip("/").rpartition("/")[2],
        "trials": list(trials),
        "notes": notes,
        "episodes": [
            [
                trials[episodes.trial_of(entry)],
                entry.iteration or 0,
                entry.index,
                None if entry.seed is None else str(entry.seed),
                _number(entry.episode_return),
                entry.length,
                entry.ending,
                entry.episode_id,
                steps.get(entry),
            ]
            for entry in entries
        ],
    }


def _step_data(episodes: Episodes, entries: list[Entry], flatten: Flattener) -> dict[Entry, Any]:
    groups = list(episodes.evaluations(entries).values())
    # Shuffled, so that a round that does not fit is spread over all trials and iterations.
    random.Random(0).shuffle(groups)
    ranked = [
        dict.fromkeys([min(own, key=score), own[0], max(own, key=score), *own]) for own in groups
    ]
    found: dict[Entry, Any] = {}
    room = STEP_BYTES
    ordered = [entry for entry in itertools.chain(*itertools.zip_longest(*ranked)) if entry]
    for entry in episodes.track(ordered, "Adding steps"):
        for episode in episodes.load([entry]):
            encoded = orjson.dumps(_steps(episode, flatten(episode))).replace(b"<", b"\\u003c")
            room -= len(encoded)
            if room < 0:
                return found
            found[entry] = orjson.Fragment(encoded)
    return found


def _steps(episode: Episode, flat: Flat) -> dict[str, Any]:
    notes = []
    # The rewards come last in an episode's series, and must not be the ones that go.
    names = sorted(flat.numbers, key=lambda name: not name.startswith("reward/"))
    for kind, count in (("numeric", len(names)), ("text", len(flat.texts))):
        if count > MAX_SERIES:
            notes.append(f"Only {MAX_SERIES} of {count} {kind} series are here; pick with --keys.")
    if flat.left_out:
        notes.append(f"Wide arrays are left out: {', '.join(list(flat.left_out)[:10])}.")
    if any(len(flat.numbers[name].steps) > MAX_POINTS for name in names):
        notes.append(f"Long series are thinned to {MAX_POINTS} points, keeping local extremes.")
    if absent := [
        f for f in ("observations", "actions", "rewards", "infos") if getattr(episode, f) is None
    ]:
        notes.append(f"Not recorded: {', '.join(absent)}. See RecordEvaluation(fields=[...]).")
    texts = []
    for name, series in itertools.islice(flat.texts.items(), MAX_SERIES):
        bands = series.stretches()
        if len(bands) > MAX_BANDS:
            notes.append(f"{name} shows only its first {MAX_BANDS} of {len(bands)} values.")
        texts.append([name, [[first, last, text[:80]] for first, last, text in bands[:MAX_BANDS]]])
    numbers = [[name, *_curve(flat.numbers[name])] for name in names[:MAX_SERIES]]
    return {"numbers": numbers, "texts": texts, "notes": notes}


def _curve(series: Series) -> tuple[Any, list[Any], bool]:
    """The steps, or only the first if they are in a row; the values; whether none is absent."""
    unbroken = bool(series.steps[-1] - series.steps[0] == len(series.steps) - 1)
    steps, values = thin(series)
    first = unbroken and len(steps) == len(series.steps)
    return int(steps[0]) if first else steps.tolist(), list(map(_number, values.tolist())), unbroken


def thin(series: Series) -> Series:
    """Keeps each stretch's lowest and highest point, and its first that is not finite."""
    steps, values = series
    if len(steps) <= MAX_POINTS:
        return series
    finite = np.isfinite(values)
    low, high = np.where(finite, values, np.inf), np.where(finite, values, -np.inf)
    kept = {0, len(steps) - 1}
    for start, end in itertools.pairwise(np.linspace(0, len(steps), MAX_POINTS // 3, dtype=int)):
        kept.update(start + each for each in (low[start:end].argmin(), high[start:end].argmax()))
        if not finite[start:end].all():
            kept.add(start + finite[start:end].argmin())
    return Series(steps[sorted(kept)], values[sorted(kept)])


def _number(value: float) -> float | str:
    if not math.isfinite(value):
        return repr(value)
    return int(value) if value.is_integer() and abs(value) < 2**53 else float(f"{value:.6g}")
