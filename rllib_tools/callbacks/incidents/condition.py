"""The `when` of `RecordIncidents`: a condition as for `--where`, or a function."""

import dataclasses
import functools
import sys
from collections.abc import Callable

import numpy as np

from rllib_tools.analysis.query.where.condition import Condition
from rllib_tools.analysis.query.where.subjects import Subjects
from rllib_tools.analysis.query.where.syntax import ConditionError
from rllib_tools.capture.listener import Judge
from rllib_tools.episodes.codec.arrays import MAX_SAFE_INTEGER
from rllib_tools.episodes.episode import Episode, num_dropped
from rllib_tools.episodes.naming import FIELD_OF, Selection
from rllib_tools.episodes.series.flatten import Flat, Series, flatten
from rllib_tools.episodes.series.joined import JoinedEpisodes

# Takes a topic and a message.
Warn = Callable[[str, str], None]

# The memory for the series that a condition needs from one episode's dropped steps.
MAX_EARLY_BYTES = 16 * 10**6

_KNOWN_IN_TRAINING = (
    *("episode_return", "length", "ending", "terminated", "truncated", "duration_s", "seed"),
    *("success", "runner", "env_index", "env_id", "return", "obs", "action", "reward", "info"),
)
# The episodes after which a name that none had gets a warning. A rare event's key may come late.
_PATIENCE = 20


def check_condition(text: str) -> Condition:
    condition = Condition(text)
    for name in condition.names:
        head = name.text.split("/")[0]
        if head.isidentifier() and head not in _KNOWN_IN_TRAINING:
            problem = f"`when` is asked on an env runner, where an episode has no {head}."
            raise ConditionError(condition.text, name.place, problem)
    return condition


def judge_factory(
    when: str | Callable[[Episode], object] | None, warn: Warn
) -> Callable[[], Judge] | None:
    """Returns a factory that makes one judge for each episode, or None without a `when`."""
    if when is None:
        return None
    if isinstance(when, str):
        return functools.partial(TextJudge, TextCondition(when, warn))
    return functools.partial(FunctionJudge, when, warn)


class FunctionJudge:
    def __init__(self, function: Callable[[Episode], object], warn: Warn) -> None:
        self._function = function
        self._warn = warn

    def before_drop(self, first_step: int, steps: Episode) -> None:
        self._warn(
            "when dropped",
            "An episode is too long to hold whole, so the `when` of RecordIncidents gets None for "
            "its observations and infos before step `kept_from`. A text condition sees them all.",
        )

    def holds(self, episode: Episode) -> bool:
        return bool(self._function(episode))


class TextCondition:
    """A condition as text, for all episodes of one runner."""

    def __init__(self, text: str, warn: Warn) -> None:
        self._condition = check_condition(text)
        self.selection = self._condition.selection or Selection(())
        self.fields = self.selection.fields()
        self.warn = warn
        self._groups = [group for group, field in FIELD_OF.items() if field in self.fields]
        self._num_judged = 0

    def series_of(self, episode: Episode) -> JoinedEpisodes:
        return JoinedEpisodes.of([episode], self.selection, self._groups)

    def holds(self, joined: JoinedEpisodes) -> bool:
        holds = bool(self._condition.judge(Subjects(batch=joined)).holds[0])
        self._num_judged += 1
        if self._num_judged == _PATIENCE and not self._condition.is_understood:
            flat = flatten(joined.episodes[0])
            mistake = self._condition.mistake([*flat.numbers, *flat.texts])
            self.warn("when", f"RecordIncidents has seen {_PATIENCE} episodes. {mistake}")
        return holds


class TextJudge:
    """Judges one episode by a text condition, on all its steps.

    As a long episode drops its early steps, this keeps the few series that the condition names.
    """

    def __init__(self, condition: TextCondition) -> None:
        self._condition = condition
        self._early: list[Flat] = []
        self._early_bytes = 0

    def before_drop(self, first_step: int, steps: Episode) -> None:
        flat = self._condition.series_of(steps).flat
        for by_name in (flat.numbers, flat.texts):
            for name, series in by_name.items():
                by_name[name] = Series(series.steps + first_step, series.values.copy())
                self._early_bytes += _size(series)
        if self._early_bytes > MAX_EARLY_BYTES:
            self._early.clear()
        elif flat.numbers or flat.texts:
            self._early.append(Flat(flat.numbers, flat.texts))

    def holds(self, episode: Episode) -> bool:
        """Whether the condition holds. If that cannot be known, it warns and says no."""
        joined = self._condition.series_of(episode)
        if episode.kept_from:
            parts = [*self._early, joined.flat]
            flat = Flat(_joined([f.numbers for f in parts]), _joined([f.texts for f in parts]))
            joined = dataclasses.replace(joined, flat=flat)
            if not self._is_whole(episode, joined.flat):
                self._condition.warn(
                    "when unjudged",
                    f"An episode of {episode.length:,} steps is too long to hold what the `when` "
                    "of RecordIncidents needs. Such episodes cannot be judged, and are not kept.",
                )
                return False
        return self._condition.holds(joined)

    def _is_whole(self, episode: Episode, flat: Flat) -> bool:
        needed = self._condition.fields & {"actions", "rewards"}
        if self._early_bytes > MAX_EARLY_BYTES or any(num_dropped(episode, f) for f in needed):
            return False
        # Series are floats, so the last digits of a larger integer went with the dropped steps.
        sizes = [np.abs(series.values) for series in flat.numbers.values()]
        return not any((np.isfinite(each) & (each >= MAX_SAFE_INTEGER)).any() for each in sizes)


def _size(series: Series) -> int:
    texts = set(series.values) if series.values.dtype == object else ()
    return 300 + series.steps.nbytes + series.values.nbytes + sum(map(sys.getsizeof, texts))


def _joined(parts: list[dict[str, Series]]) -> dict[str, Series]:
    names = dict.fromkeys(name for part in parts for name in part)
    pieces = {name: [part[name] for part in parts if name in part] for name in names}
    return {
        name: Series(*map(np.concatenate, zip(*own, strict=True))) for name, own in pieces.items()
    }
