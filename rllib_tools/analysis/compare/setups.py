"""Finds what makes a comparison unfair: different setups, or a metric that lacks its data."""

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence

from rllib_tools.analysis import statistics
from rllib_tools.analysis.compare.result import Pair, SetupDifference
from rllib_tools.analysis.compare.sides import Side
from rllib_tools.analysis.query.metrics import Metric
from rllib_tools.analysis.query.sweep import describe_value
from rllib_tools.analysis.query.where import syntax
from rllib_tools.analysis.query.where.condition import Condition
from rllib_tools.analysis.text import shortened
from rllib_tools.episodes.codec.record import SUMMARY
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.runs.names import Label
from rllib_tools.runs.settings import Parameters, is_hash, parameters_of
from rllib_tools.support.arguments import listing
from rllib_tools.support.imports import without_locals

# A value may hold spaces, so it ends only where the next `key=` or the label does.
_ASSIGNMENT = re.compile(r"(?:^| )([^\s=]+)=(.*?)(?= [^\s=]+=|$)")
# Where a run's hyperparameters have the env's config. The later overrides the earlier.
_CONFIG_PREFIXES = ("env_config/", "evaluation_config/env_config/")
# A series that is there at this share of steps is no flag of a rare event.
_NEARLY_ALWAYS = 0.5


def setup_differences(a: Side, b: Side, pairs: Sequence[Pair]) -> Iterator[SetupDifference]:
    """Yields each way in which the sides were played differently."""
    envs = _differing(a, b, lambda entry: entry.env_id and without_locals(entry.env_id))
    if envs:
        yield SetupDifference("env", f"The envs differ: {envs}.")
    elif _differing(a, b, lambda entry: entry.env_digest):
        yield SetupDifference("env_digest", _describe_configs(a, b))
    # A baseline has only one way to play.
    words = {True: "it on", False: "it off"}
    exploration = _differing(a, b, lambda e: None if e.baseline else words.get(e.explore))
    if exploration:
        yield SetupDifference("explore", f"Exploration differs: {exploration}.")
    yield from _cut_differences(a, b)
    yield from _start_differences(a, b, pairs)
    for name, side in (("A", a), ("B", b)):
        evaluations = {entry.evaluation_id: entry for entry in side.entries}.values()
        not_here = sum(each.num_written or 0 for each in evaluations) - len(side.entries)
        absent = max(0, not_here) + sum(each.num_missing or 0 for each in evaluations)
        if absent:
            text = f"{name} lacks {absent} of its episodes, which were not played, or are not here."
            yield SetupDifference("missing", text)


def cut_notes(a: Side, b: Side) -> list[str]:
    one, other = len(_cut_lengths(a)), len(_cut_lengths(b))
    if not one and not other:
        return []
    return [
        f"max_steps cut {one} episode{'s' * (one != 1)} of A and {other} of B. Their ends are in "
        "no figure."
    ]


def is_one_checkpoint(a: Side, b: Side) -> bool:
    one, other = (side.episodes.load_one(side.entries[0], SUMMARY) for side in (a, b))
    is_same = (one.checkpoint, one.iteration) == (other.checkpoint, other.iteration)
    return one.checkpoint is not None and is_same


def _cut_lengths(side: Side) -> list[int]:
    return [entry.length for entry in side.entries if entry.ending == "cut"]


def _cut_differences(a: Side, b: Side) -> Iterator[SetupDifference]:
    """The record has no max_steps, but a cut episode has that length."""
    for name, side, other_name, other in (("A", a, "B", b), ("B", b, "A", a)):
        limit = max(_cut_lengths(side), default=None)
        longest = max(entry.length for entry in other.entries)
        if limit is not None and longest > limit:
            yield SetupDifference(
                "cut",
                f"{name} was cut at step {limit}, and {other_name} played up to step {longest}. "
                "Give both the same --max-steps.",
            )
        elif limit is not None and not _cut_lengths(other):
            yield SetupDifference(
                "cut",
                f"Only {name} was cut, at step {limit}, so its episodes lack ends that those of "
                f"{other_name} have. Give a higher --max-steps, or give the env a time limit.",
            )


def _differing(a: Side, b: Side, read: Callable[[Entry], str | None]) -> str | None:
    one = sorted(set(filter(None, map(read, a.entries))))
    other = sorted(set(filter(None, map(read, b.entries))))
    if not one or not other or one == other:
        return None
    return f"A has {listing(one, 3)}, and B has {listing(other, 3)}"


def _describe_configs(a: Side, b: Side) -> str:
    for source in (_recorded_config, _config_in_parameters, _config_in_label):
        ours, theirs = source(a), source(b)
        if ours is None or theirs is None:
            continue
        keys = [key for key in {**ours, **theirs} if repr(ours.get(key)) != repr(theirs.get(key))]
        if keys:
            parts = [_describe_key(key, ours, theirs) for key in keys[:4]]
            more = f"; and in {len(keys) - 4} more" if keys[4:] else ""
            return f"The envs' configs differ in {'; in '.join(parts)}{more}."
    return "The envs' configs differ. To see in what, record them: add 'env_config' to `fields`."


def _describe_key(key: str, ours: Parameters, theirs: Parameters) -> str:
    if is_hash(ours.get(key)) or is_hash(theirs.get(key)):
        return f"`{key}`"
    one, other = (
        shortened(describe_value(own[key]), 40) if key in own else "not set"
        for own in (ours, theirs)
    )
    return f"`{key}`, {one} against {other}"


def _recorded_config(side: Side) -> Parameters | None:
    config = side.episodes.load_one(side.entries[0], SUMMARY).env_config
    return None if config is None else parameters_of(config)


def _config_in_parameters(side: Side) -> Parameters | None:
    parameters = side.episodes.sweep.all_of(side.entries[0])
    if not parameters:
        return None
    return {
        name.removeprefix(prefix): value
        for prefix in _CONFIG_PREFIXES
        for name, value in parameters.items()
        if name.startswith(prefix)
    }


def _config_in_label(side: Side) -> Parameters | None:
    return dict(_ASSIGNMENT.findall(Label.of(side.entries[0], has_name=False).condition)) or None


def _start_differences(a: Side, b: Side, pairs: Sequence[Pair]) -> Iterator[SetupDifference]:
    one, other = ({start: entry for entry, start in side.starts.items()} for side in (a, b))
    num_a, num_b = len(a.entries), len(b.entries)
    shared = one.keys() & other.keys()
    is_group = any(len({entry.evaluation_id for entry in side.entries}) > 1 for side in (a, b))
    # In a group, each run plays each seed.
    all_paired = is_group or len(shared) == max(num_a, num_b)
    if one.keys() != other.keys() or not all_paired:
        text = f"The starts differ: of {num_a} and {num_b} episodes, {len(shared)} share a seed."
        yield SetupDifference("seeds", text)
    at_reset = [pair.parts_in or "" for pair in pairs if pair.parts_at_step == 0]
    num_other_starts = sum(field.startswith("obs") for field in at_reset)
    if num_other_starts:
        text = f"The starts differ: {num_other_starts} seeds gave another first observation."
        yield SetupDifference("starts", text)
    num_reseated = 0
    for seed in shared:
        theirs = {agent.name: agent.module for agent in other[seed].agents or ()}
        ours = one[seed].agents or ()
        num_reseated += any(theirs.get(agent.name, agent.module) != agent.module for agent in ours)
    if num_reseated:
        text = f"The seats differ: with {num_reseated} seeds, other modules played the agents."
        yield SetupDifference("seats", text)


def blind_spots(a: Side, b: Side, metric: Metric) -> Iterator[SetupDifference]:
    for doubt in a.episodes.step_doubts([*a.entries, *b.entries]):
        yield SetupDifference("metric", doubt)
    # A statistic of NaN is NaN, which shows by itself. A comparison with it is only false.
    hides_nan = not isinstance(syntax.lone_value(metric.text), syntax.Name)
    hides_nan = hides_nan and "nan" not in metric.text.lower().split()
    series = {name.text for name in Condition(metric.text).names if name.is_series}
    for name in map(syntax.quoted, sorted(series)):
        with contextlib.suppress(ValueError):  # text is never NaN, and a name may be in no episode
            present = _means(a, b, f"share({name} == {name})")
            for has, lacks in ("AB", "BA"):
                if present[has] > _NEARLY_ALWAYS and not present[lacks]:
                    text = f"{has} has {name} at most steps, and {lacks} at none. Was it renamed?"
                    yield SetupDifference("metric", text)
            for side, share in _means(a, b, f"{name} == nan").items() if hides_nan else ():
                if share:
                    text = f"{name} is NaN in {share:.0%} of the episodes of {side}."
                    yield SetupDifference("metric", text)


def _means(a: Side, b: Side, metric: str) -> dict[str, float]:
    scores = a.episodes.scores([*a.entries, *b.entries], Metric(metric))
    return {"A": statistics.mean(scores.of(a.entries)), "B": statistics.mean(scores.of(b.entries))}
