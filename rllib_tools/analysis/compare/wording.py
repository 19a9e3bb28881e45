"""A comparison in words, for the terminal and the viewer.

It is told as a person would tell it: the verdict, how the episodes came out, what the agent did and
met, what the learner did, and last what the policy thought.
"""

import shlex
from collections.abc import Sequence

from rllib_tools.analysis import statistics, text
from rllib_tools.analysis.compare.result import (
    Change,
    Comparison,
    ComparisonByCondition,
    Contrast,
    DipFacts,
    Example,
    Pair,
    Section,
    Verdict,
)
from rllib_tools.analysis.query.metrics import Metric
from rllib_tools.analysis.tables.groups import TOO_FEW
from rllib_tools.support.arguments import listing
from rllib_tools.support.grouping import grouped

HEADINGS: dict[Section, str] = {
    "outcome": "How the episodes came out:",
    "behaviour": "What the agent did and met, largest first:",
    "policy": "What the policy thought:",
}
# So that the usual answer fits in 25 lines.
_MAX_SHOWN: dict[Section, int] = {"outcome": 2, "behaviour": 3, "policy": 2}
_MAX_TERMS = 3
_MAX_SEEDS = 3
_SHARES = {
    "happened": "happened in {} of episodes",
    "is": "in {} of episodes",
    "ended": "held at the end of {} of episodes",
    "present": "was given in {} of episodes",
    "not_finite": "was not finite in {} of episodes",
    "share": "at {} of steps",
}
_LEVELS = {"mean": "mean", "max": "highest", "min": "lowest", "last": "last", "value": "mean"}


def describe(result: Comparison | ComparisonByCondition) -> str:
    if isinstance(result, ComparisonByCondition):
        return _describe_conditions(result)
    outcomes = [*outcome_lines(result), *map(describe_change, shown_changes(result, "outcome"))]
    terms = [f"{text.cell(term.series)} {_from_to(term)}" for term in result.reward_terms]
    if terms:
        outcomes.append(f"terms of the reward  {listing(terms, _MAX_TERMS)}")
    outcomes += seed_lines(result)
    if result.export_command is not None:
        outcomes.append(f"    to keep those as a test: {text.cell(result.export_command)}")
    behaviour = []
    for change in shown_changes(result, "behaviour"):
        command = text.cell(change.example.command)
        behaviour += [describe_change(change), f"    {describe_example(change.example)}: {command}"]
    last = learner_lines(result)
    thoughts = list(map(_describe_briefly, shown_changes(result, "policy")))
    if thoughts:
        last.append(f"{HEADINGS['policy']} {'; '.join(thoughts)}")
    paragraphs = [
        headlines(result),
        _under(HEADINGS["outcome"], outcomes),
        _under(HEADINGS["behaviour"], behaviour),
        [*last, *notes(result)],
    ]
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)


def headlines(result: Comparison) -> list[str]:
    lines = _describe_verdict(result.verdict)
    if result.dip is not None:
        lines += _describe_dip(result.dip, result)
    if result.picked_by is not None:
        lines.append(_picked_note(result.picked_by))
    if result.setup_differences:
        lines.append("A and B differ in more than their weights:")
        lines += [f"  {text.cell(each.text)}" for each in result.setup_differences]
    may_be_luck = result.dip is not None and result.changes is None
    if not may_be_luck:
        lines.append(summary(result))
    percent = _is_percentage(result)
    what = _metric_name(result) if percent else f"mean {_metric_name(result)}"
    for name, side, mean in (("A", result.a, result.scores.a), ("B", result.b, result.scores.b)):
        count = "1 episode" if side.episodes == 1 else f"{side.episodes} episodes"
        if result.over_runs:
            count = "1 run" if side.runs == 1 else f"{side.runs} runs"
        lines.append(
            f"{name}: {text.cell(side.name)}, {count}, {what} {text.figure(mean, percent)}"
        )
    lines.append(f"B - A: {_difference(result.scores, percent, digits=5)}, {_pairing(result)}")
    if result.over_runs is not None:
        chance = text.rounded(result.over_runs.probability_b_beats_a)
        line = f"A run of B beats one of A with probability {chance}"
        if result.over_runs.probability_interval is not None:
            line += f", {_interval(result.over_runs.probability_interval)}"
        lines.append(line)
        if result.over_runs.too_few:
            lines.append(f"{TOO_FEW}.")
    if result.num_left_out:
        have = text.episodes_that(result.num_left_out, "has", "have")
        lines.append(
            f"{have} no partner and {'is' if result.num_left_out == 1 else 'are'} left out."
        )
    return lines


def summary(result: Comparison) -> str:
    subject = _metric_name(result)
    if subject.startswith("return"):
        subject = f"The {subject}"
    elif subject == "success":
        subject = "Success"
    too_few = result.over_runs is not None and result.over_runs.too_few
    sign = 0 if too_few else result.scores.clear_sign
    sentence = f"{subject} {_movement(result.scores, sign, _is_percentage(result))}"
    success = result.success
    if success and success.clear_sign and not too_few and result.metric.text != "success":
        agrees = success.clear_sign == result.metric.sign * sign
        word = "and" if agrees else "but"
        sentence += f", {word} success {_movement(success, success.clear_sign, percent=True)}"
    return f"{sentence}."


def outcome_lines(result: Comparison) -> list[str]:
    lines = []
    if result.success is not None and result.metric.text != "success":
        lines.append(f"success  {_from_to(result.success, True)}  {_bracket(result.success, True)}")
    if result.metric.text != "return":
        lines.append(f"return  mean {_from_to(result.returns)}  {_bracket(result.returns)}")
    return lines


def shown_changes(result: Comparison, section: Section) -> list[Change]:
    return _other_changes(result, section)[: _MAX_SHOWN[section]]


def describe_change(change: Change) -> str:
    line = f"{_describe_briefly(change, '  ')}  {_bracket(change, change.statistic in _SHARES)}"
    if change.together_with:
        line += f", with {listing(map(text.cell, change.together_with), 2)}"
    return line


def describe_example(example: Example) -> str:
    seed = "" if example.seed is None else f"seed {example.seed}, "
    return f"see {seed}step {example.step} of {example.side.upper()}"


def shows_partings(result: Comparison) -> bool:
    """False where nearly all pairs part at once, as two continuous policies do."""
    later = [pair for pair in result.pairs if (pair.parts_at_step or 0) > 1]
    parted = [pair for pair in result.pairs if pair.parts_at_step is not None]
    return len(later) > len(parted) / 5


def seed_lines(result: Comparison) -> list[str]:
    if not result.pairs:
        return []
    worse = result.worse_pairs
    line = f"{len(worse)} of {len(result.pairs)} {_start_word(result)}s got worse"
    if not worse:
        return [f"{line}."]
    with_partings = shows_partings(result)
    most = [_describe_pair(pair, result, with_partings) for pair in worse[:_MAX_SEEDS]]
    lines = [f"{line}, led by {', '.join(most)}."]
    if with_partings and not all(pair.has_actions for pair in result.pairs):
        lines.append(
            "They may part earlier: add 'actions' to RecordEvaluation(fields=[...]) to see."
        )
    return lines


def learner_lines(result: Comparison) -> list[str]:
    parts = [f"training was restored from iteration {each}" for each in result.restores]
    several = len({move.module for move in result.learner}) > 1
    for iteration, own in grouped(result.learner, lambda move: move.iteration).items():
        moves = []
        for move in own:
            name = f"{move.name} of {text.cell(move.module)}" if several else move.name
            moves.append(f"{name} {' -> '.join(_told_apart(move.before, move.after))}")
        parts.append(f"at iteration {iteration}, {listing(moves, 4)}")
    return [f"What the learner did in between: {'; '.join(parts)}"] if parts else []


def notes(result: Comparison) -> list[str]:
    lines = list(map(text.cell, result.notes))
    last = statistics.RUNS_NOTE if result.over_runs else statistics.NOTE
    if result.level != statistics.LEVEL:
        over = "training runs" if result.over_runs else "episodes, not over training runs"
        last = (
            f"Intervals are over {over}. Those at {_percent(result.level)} are so wide that "
            "together they hold at 95%."
        )
    if result.changes is None:
        if result.dip is not None:
            lines.append("No changes are listed, since these two may have been picked by luck.")
    elif all(change.section == "restated" for change in result.changes):
        lines.append("Nothing else changed clearly.")
    num_more = sum(len(_other_changes(result, each)[count:]) for each, count in _MAX_SHOWN.items())
    if num_more:
        last += f" Smaller changes, which --json lists: {num_more + result.num_more_changes}."
    return [*lines, last]


def no_dip(
    metric: Metric, not_finite_at: Sequence[int], is_team: bool, picked_by: str | None
) -> str:
    name = f"mean {text.cell(metric.text)}"
    moved = "rose above" if metric.lower_is_better else "fell below"
    sentences = [f"The {name} never {moved} an earlier one."]
    if not_finite_at:
        sentences = [
            f"The {name} is not finite at iteration {listing(not_finite_at, 6)}. To see why, give "
            f"`show` --iteration {not_finite_at[0]} --worst.",
            "The other evaluations have no dip.",
        ]
    if is_team and metric.is_return:
        sentences.append(
            "That is the sum over the agents. For one side's, add --agent or --module."
        )
    if picked_by is not None:
        sentences.append(_picked_note(picked_by))
    return " ".join(sentences)


def _describe_conditions(result: ComparisonByCondition) -> str:
    comparisons = list(result.conditions.values())
    first = comparisons[0]
    percent = any(map(_is_percentage, comparisons))
    lines = _describe_verdict(result.verdict)
    if first.picked_by is not None:
        lines.append(_picked_note(first.picked_by))
    lines.append(f"A is {text.cell(result.a)}, and B is {text.cell(result.b)}.")
    shows_success = first.metric.text != "success" and any(each.success for each in comparisons)
    rows = []
    for condition, each in result.conditions.items():
        scores = each.scores
        row: dict[str, object] = {
            "condition": condition,
            "episodes": min(each.a.episodes, each.b.episodes),
            f"{_metric_name(first)} of A": text.figure(scores.a, percent),
            "of B": text.figure(scores.b, percent),
            "B - A": text.figure(scores.difference, percent),
            "interval": text.interval_cell(scores.interval, scores.all_equal, percent),
        }
        if shows_success:
            row["success"] = _from_to(each.success, percent=True) if each.success else ""
        row[""] = _in_a_word(each)
        rows.append(row)
    lines += ["", text.table_of(rows), ""]
    for condition, each in result.conditions.items():
        remarks = [*(setup.text for setup in each.setup_differences), *each.notes]
        lines += [f"Under {text.cell(condition)}: {text.cell(remark)}" for remark in remarks]
    if result.unmatched:
        lines.append(f"These have no partner: {listing(map(text.cell, result.unmatched), 6)}.")
    lines.append(
        f"Intervals are at {_percent(first.level)} over episodes, so that together they hold "
        "at 95%."
    )
    fell = [each for each in comparisons if each.success_fell] or comparisons
    worst = min(fell, key=lambda each: each.metric.sign * each.scores.difference)
    command = " ".join([worst.command, *map(shlex.quote, worst.metric.options)])
    return "\n".join([*lines, f"To see what changed where B did worst: {text.cell(command)}"])


def _in_a_word(result: Comparison) -> str:
    if result.verdict is not None:
        return result.verdict.outcome
    if result.picked_by is not None:
        return ""
    return {1: "better", -1: "worse", 0: ""}[result.metric.sign * result.scores.clear_sign]


def _describe_verdict(verdict: Verdict | None) -> list[str]:
    return [f"Verdict: {verdict.outcome}. {verdict.reason}"] if verdict else []


def _picked_note(picked_by: str) -> str:
    return (
        f"Only the episodes picked by {text.cell(picked_by)} count here, so this does not say "
        "which policy is better."
    )


def _describe_dip(dip: DipFacts, result: Comparison) -> list[str]:
    move = "rise" if result.metric.lower_is_better else "fall"
    size = (
        f"{text.rounded(100 * dip.fall)} points" if _is_percentage(result) else text.cell(dip.fall)
    )
    found = f"The largest {move} in {dip.num_evaluations} evaluations is {size}."
    if dip.p_value is None:
        verdict = "With one episode in an evaluation, there is no telling it from noise."
    else:
        relation = "within" if dip.within_noise else "more than"
        verdict = (
            f"That is {relation} noise, allowing for having picked the largest "
            f"(p = {dip.p_value:.2g})."
        )
    lines = [f"{found} {verdict}"]
    if dip.not_finite_at:
        iterations = listing(dip.not_finite_at, 6)
        lines.insert(0, f"The mean is not finite at iteration {iterations}, which is left out.")
    return lines


def _describe_pair(pair: Pair, result: Comparison, with_parting: bool) -> str:
    details = []
    if not result.is_share:
        details.append(" -> ".join(_told_apart(pair.a, pair.b)))
    if with_parting and pair.parts_at_step is not None:
        details.append(f"part at step {pair.parts_at_step}")
    name = f"id {(pair.episode_id_b or '')[:8]}" if pair.seed is None else str(pair.seed)
    return f"{name} ({', '.join(details)})" if details else name


def _start_word(result: Comparison) -> str:
    return "start" if any(pair.seed is None for pair in result.pairs) else "seed"


def _describe_briefly(change: Change, gap: str = " ") -> str:
    name = text.cell(change.series)
    if isinstance(change.value, str):
        name += f" == {change.value!r:.40}"
    elif change.value is not None:
        name += f" == {text.cell(change.value)}"
    if change.statistic in _SHARES:
        return name + gap + _SHARES[change.statistic].format(_from_to(change, percent=True))
    return f"{name}{gap}{_LEVELS[change.statistic]} {_from_to(change)}"


def _other_changes(result: Comparison, section: Section) -> list[Change]:
    """The changes of a section, without a term of the reward whose size is all that changed."""
    terms = {term.series.removeprefix("-") for term in result.reward_terms}
    return [
        change
        for change in result.changes or ()
        if change.section == section
        and (change.series not in terms or change.statistic != "mean" or change.together_with)
    ]


def _under(heading: str, lines: list[str]) -> list[str]:
    return [heading, *(f"  {line}" for line in lines)] if lines else []


def _metric_name(result: Comparison) -> str:
    name = text.cell(result.metric.text)
    if result.player is not None and name == "return":
        name += f" of {text.cell(result.player)}"
    return name


def _is_percentage(result: Comparison) -> bool:
    return text.is_percentage(result.metric.text, result.is_share)


def _pairing(result: Comparison) -> str:
    if result.over_runs is not None:
        return "paired by run" if result.paired else "over runs"
    if not result.paired:
        return "unpaired, since no seed is shared"
    return f"paired by {_start_word(result)}"


def _movement(contrast: Contrast, sign: int, percent: bool) -> str:
    before, after = _told_apart(contrast.a, contrast.b, percent)
    if contrast.difference == 0:
        return f"stayed at {before}"
    verb = {1: "rose", -1: "fell", 0: "went"}[sign]
    movement = f"{verb} from {before} to {after}"
    if sign or (contrast.interval is None and not contrast.all_equal):
        return movement
    return f"{movement}, which may be noise"


def _from_to(contrast: Contrast, percent: bool = False) -> str:
    return " -> ".join(_told_apart(contrast.a, contrast.b, percent))


def _told_apart(a: float, b: float, percent: bool = False) -> tuple[str, str]:
    """Two numbers with three digits, or as many more as it takes to show that they differ."""
    scale, unit = (100, "%") if percent else (1, "")
    for digits in range(3, 11):
        one, other = text.rounded(scale * a, digits), text.rounded(scale * b, digits)
        if one != other:
            return one + unit, other + unit
    return text.rounded(scale * a) + unit, text.rounded(scale * b) + unit


def _bracket(contrast: Contrast, percent: bool = False) -> str:
    return f"(B - A: {_difference(contrast, percent)})"


def _difference(contrast: Contrast, percent: bool, digits: int = 3) -> str:
    """The difference with its interval. Two percentages differ in points."""
    scale, unit = 1, ""
    if percent:
        scale, unit, digits = 100, " points", 3
    difference = text.rounded(scale * contrast.difference, digits) + unit
    if contrast.interval is not None:
        low, high = contrast.interval
        return f"{difference}, {_interval((scale * low, scale * high), contrast.level, digits)}"
    if contrast.all_equal:
        return f"{difference}, the same for all"
    return f"{difference}, with no interval"


def _percent(level: float) -> str:
    return f"{text.rounded(100 * level)}%"


def _interval(bounds: tuple[float, float], level: float = statistics.LEVEL, digits: int = 3) -> str:
    low, high = bounds
    return f"{_percent(level)} interval [{text.rounded(low, digits)}, {text.rounded(high, digits)}]"
