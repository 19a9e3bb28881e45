"""Compares two sides, also under each condition of `--vary`. Differences are B minus A."""

import dataclasses
import math

from rllib_tools.analysis import statistics
from rllib_tools.analysis.compare import learner, wording
from rllib_tools.analysis.compare.explanation import explain
from rllib_tools.analysis.compare.result import (
    Comparison,
    ComparisonByCondition,
    Contrast,
    OverRuns,
    Pair,
    SetupDifference,
    SideSummary,
)
from rllib_tools.analysis.compare.setups import (
    blind_spots,
    cut_notes,
    is_one_checkpoint,
    setup_differences,
)
from rllib_tools.analysis.compare.sides import (
    Samples,
    Side,
    Unit,
    compare_command,
    export_command,
    pick_sides,
)
from rllib_tools.analysis.difference import parting
from rllib_tools.analysis.query.copies import describe_copies
from rllib_tools.analysis.query.metrics import Scores, return_scores
from rllib_tools.analysis.query.picking import Episodes, Query
from rllib_tools.analysis.query.players import count_unreported_failures, silent_agent_notes
from rllib_tools.analysis.statistics import MIN_RUNS, TwoSamples
from rllib_tools.episodes.episode import without_scaled_observations
from rllib_tools.episodes.naming import Selection
from rllib_tools.runs.names import Label
from rllib_tools.support.arguments import listing
from rllib_tools.support.paths import describe

# The order of a sum, or the size of a batch of float32, moves a return by less than this share.
_ROUNDING = 1e-6
_UNSEEN_SUCCESS = (
    "The env reports success, and some episodes were recorded without it. Add infos to their "
    "`fields`, or judge only the return with --metric return."
)


def compare(
    a: Side,
    b: Side,
    selection: Selection | None,
    num_conditions: int = 1,
    *,
    judges_success: bool = False,
) -> Comparison:
    """Compares two sides by the metric that their episodes were opened with.

    Changes are sought in the series of `selection`, unless that is None. `num_conditions` is the
    number of such comparisons that are made together.
    """
    entries = [*a.entries, *b.entries]
    if a.episodes is not b.episodes:
        count_unreported_failures([*a.episodes.stored, *b.episodes.stored])
    scores = a.episodes.scores(entries)
    samples = Samples.of(a, b, scores)
    values = samples.values(scores)
    success = None  # unless it is known of every episode
    reported = a.episodes.success(samples.entries)
    if reported is not None and len(reported.of(samples.entries)) == len(samples.entries):
        success = samples.values(reported)
    # By Bonferroni, all the intervals that are judged then hold as often as one usually does.
    num_intervals = num_conditions * (2 if judges_success and success else 1)
    level = 1 - (1 - statistics.LEVEL) / num_intervals
    unseen_success = []
    if judges_success and success is None and any(entry.success is not None for entry in entries):
        unseen_success.append(SetupDifference("metric", _UNSEEN_SUCCESS))
    returns = Contrast.of(samples.values(return_scores(entries)), level)
    pairs = _pairs(a, b, samples, scores)
    num_with_metric = len(scores.of(entries))
    with_path = a.episodes is not b.episodes
    moves, restores = learner.between(a, b)
    result = Comparison(
        describe=wording.describe,
        a=_summary(a, samples.a, returns.a, with_path),
        b=_summary(b, samples.b, returns.b, with_path),
        player=str(a.episodes.player) if a.episodes.player else None,
        metric=scores.metric,
        scores=Contrast.of(values, level),
        samples=values,
        is_share=scores.is_share,
        level=level,
        returns=returns,
        success=Contrast.of(success, level) if success else None,
        success_samples=success,
        setup_differences=(
            *setup_differences(a, b, pairs),
            *blind_spots(a, b, scores.metric),
            *unseen_success,
            *(SetupDifference("copies", note) for note in describe_copies(samples.num_copies)),
        ),
        is_one_checkpoint=is_one_checkpoint(a, b),
        paired=samples.paired,
        num_left_out=max(0, num_with_metric - samples.num_copies - len(samples.entries)),
        num_without_metric=len(entries) - num_with_metric,
        picked_by=a.picked_by,
        over_runs=_over_runs(values, scores, level) if samples.over_runs else None,
        pairs=pairs,
        command=compare_command(a, b),
        export_command=export_command(b, [pair.seed for pair in pairs if pair.worse]),
        restores=restores,
        notes=(
            *scores.notes(entries),
            *cut_notes(a, b),
            *silent_agent_notes(entries, [*a.episodes.stored, *b.episodes.stored]),
            *a.episodes.zero_sum_notes(entries),
        ),
    )
    if selection is None:
        return result
    return explain(a, b, samples, selection, dataclasses.replace(result, learner=moves), scores)


def _summary(side: Side, units: list[Unit], return_mean: float, with_path: bool) -> SideSummary:
    return SideSummary(
        name=side.name(with_path=with_path),
        trial=side.group.name,
        iteration=side.iteration,
        episodes=sum(map(len, units)),
        runs=len({side.episodes.trial_of(unit[0]) for unit in units}),
        return_mean=return_mean,
    )


def _over_runs(values: TwoSamples, scores: Scores, level: float) -> OverRuns:
    sign = scores.metric.sign
    probability, bounds = statistics.probability_of_beating(sign * values.b, sign * values.a)
    too_few = min(len(values.a), len(values.b)) < MIN_RUNS
    return OverRuns(values.interval(level), probability, bounds, too_few)


def _pairs(a: Side, b: Side, samples: Samples, scores: Scores) -> tuple[Pair, ...]:
    if not samples.paired_by_seed:
        return ()
    ours, theirs = samples.entries_of("a"), samples.entries_of("b")
    # Each side is read in one pass, since a compressed file cannot be entered in the middle.
    loaded = zip(
        a.episodes.load_each(ours, "Pairing episodes"), b.episodes.load_each(theirs), strict=True
    )
    pairs = []
    for one, other, both in zip(ours, theirs, loaded, strict=True):
        episodes = list(map(without_scaled_observations, both))
        parted = parting(*episodes)
        before, after = scores.values[one], scores.values[other]
        is_rounding = math.isclose(before, after, rel_tol=_ROUNDING)
        pairs.append(
            Pair(
                seed=one.seed,
                episode_id_a=one.episode_id,
                episode_id_b=other.episode_id,
                a=before,
                b=after,
                return_a=one.episode_return,
                return_b=other.episode_return,
                difference=after - before,
                worse=scores.goodness(other) < scores.goodness(one) and not is_rounding,
                has_actions=all(episode.actions is not None for episode in episodes),
                parts_at_step=parted.step if parted else None,
                parts_in=parted.field if parted else None,
            )
        )
    return tuple(pairs)


def compare_by_condition(
    first: Episodes, second: Episodes | None, pick: Query, *, judges_success: bool
) -> ComparisonByCondition | None:
    """None unless each side is a checkpoint that was played under some conditions."""
    names = list(pick.trials)
    if not names and second is not None:
        names = [""]  # two paths of one checkpoint each need no names
    elif not names:
        names = list(dict.fromkeys(label.checkpoint for label in _labels(first).values()))
    if len(names) == 1 and second is not None:
        names *= 2
    if len(names) != 2:
        return None
    ours, theirs = _labels_of(first, names[0]), _labels_of(second or first, names[1])
    if not ours or not theirs or (not pick.trials and len(ours) == len(theirs) == 1):
        return None
    shared = [condition for condition in ours if condition in theirs]
    if not shared:
        raise ValueError(
            f"The two sides share no condition: A has {listing(ours, 6)}, and B has "
            f"{listing(theirs, 6)}. To compare two of them, give their whole labels as --trial."
        )
    comparisons = {}
    for condition in shared:
        trials = [ours[condition], theirs[condition]]
        a, b = pick_sides(first, second, dataclasses.replace(pick, trials=trials))
        comparisons[condition] = compare(a, b, None, len(shared), judges_success=judges_success)
    unmatched = [own[each] for own in (ours, theirs) for each in own if each not in shared]
    paths = [describe(each.path) for each in (first, second) if each is not None]
    return ComparisonByCondition(
        a=names[0] or paths[0],
        b=names[1] or paths[-1],
        conditions=comparisons,
        unmatched=tuple(unmatched),
        describe=wording.describe,
    )


def _labels(episodes: Episodes, has_name: bool = True) -> dict[str, Label]:
    """The labels under a path with their parts, in the order in which they were played."""
    labelled = {entry.label: entry for entry in episodes.stored if entry.label}
    in_order = sorted(labelled.values(), key=lambda entry: entry.written_at or "")
    return {entry.label: Label.of(entry, has_name=has_name) for entry in in_order}


def _labels_of(episodes: Episodes, checkpoint: str) -> dict[str, str]:
    """A checkpoint's labels by their condition. Empty if its name is itself a label."""
    labels = _labels(episodes, has_name=bool(checkpoint))
    if checkpoint in labels:
        return {}
    return {own.condition: label for label, own in labels.items() if own.checkpoint == checkpoint}
