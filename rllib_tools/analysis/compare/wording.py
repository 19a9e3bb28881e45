"""A comparison in words, for the terminal and the viewer."""

from typing import Any

from rllib_tools.analysis import statistics, text
from rllib_tools.analysis.compare.comparison import Comparison
from rllib_tools.analysis.tables.groups import TOO_FEW
from rllib_tools.support.checks import listing

NO_DIP = "The mean return never fell below an earlier one."
_MAX_PAIRS = 10
_SHARES = {
    "happened": "happened in {} of episodes",
    "is": "in {} of episodes",
    "ended": "held at the end of {} of episodes",
    "present": "was given in {} of episodes",
    "not_finite": "was not finite in {} of episodes",
    "share": "at {} of steps",
}
_LEVELS = {"mean": "mean", "max": "highest", "min": "lowest", "last": "last", "value": "mean"}


def describe(result: Comparison) -> str:
    lines = headlines(result)
    if result["reward_terms"]:
        keys = ("series", "a", "b", "difference", "interval")
        rows = [list(map(term.get, keys)) for term in result["reward_terms"]]
        table = text.table(("term", "A", "B", "B - A", "95% interval"), rows)
        lines += ["", "These infos add up to the reward:", table]
    lines += ["", changes_heading(result)]
    for change in result["changes"] or ():
        example = change["example"]
        lines.append(f"  {describe_change(change)}")
        lines += [f"      {part}" for part in (describe_company(change),) if part]
        lines.append(f"      {describe_example(example)}: {text.cell(example['command'])}")
    lines += notes(result)
    note = statistics.RUNS_NOTE if result["over_runs"] else statistics.NOTE
    return "\n".join([*lines, *_describe_pairs(result), "", note])


def headlines(result: Comparison) -> list[str]:
    lines = _describe_dip(result["dip"]) if result["dip"] else []
    if setups := [f"  {text.cell(each['text'])}" for each in result["setup_differences"]]:
        lines += ["A and B differ in more than their weights:", *setups, ""]
    over_runs, whose = result["over_runs"], f" of {result['player']}" * bool(result["player"])
    for name in "ab":
        side = result[name]
        count = f"{side['runs']} runs" if over_runs else f"{side['episodes']} episodes"
        mean = f"mean return{text.cell(whose)} {text.cell(side['return_mean'])}"
        lines.append(f"{name.upper()}: {text.cell(side['name'])}, {count}, {mean}")
    if over_runs:
        bounds, how = over_runs["interval"], "paired by run" if result["paired"] else "over runs"
    else:
        bounds = result["interval_over_episodes"]
        how = "paired by seed" if result["paired"] else "unpaired, since no seed is shared"
    lines.append(f"B - A: {text.cell(result['difference'])}, {_interval(bounds)}, {how}")
    if over_runs:
        chance = _rounded(over_runs["probability_b_beats_a"])
        bounds = _interval(over_runs["probability_interval"])
        lines.append(f"A run of B beats one of A with probability {chance}, {bounds}")
        lines += [f"{TOO_FEW}."] * over_runs["too_few"]
    if result["num_left_out"]:
        lines.append(f"{result['num_left_out']} episodes have no partner and are left out.")
    if result["pairs"]:
        lines.append(f"{len(result['worse_seeds'])} of {len(result['pairs'])} seeds got worse.")
    return lines


def changes_heading(result: Comparison) -> str:
    if result["changes"] is None:
        return "No changes are listed, since these two may have been picked by their luck."
    return (
        "What changed with it, largest first:"
        if result["changes"]
        else "Nothing else changed clearly."
    )


def notes(result: Comparison) -> list[str]:
    more = result["num_more_changes"]
    rest = [f"{more} smaller changes are not listed. To look at some series, give --keys."]
    return [*rest * bool(more), *map(text.cell, result["notes"])]


def describe_change(change: dict[str, Any]) -> str:
    name, value, statistic = text.cell(change["series"]), change["value"], change["statistic"]
    if value is not None:
        name += f" == {value!r:.40}" if isinstance(value, str) else f" == {text.cell(value)}"
    scale, unit = (100, "%") if statistic in _SHARES else (1, "")
    a, b = scale * change["a"], scale * change["b"]
    digits = next((n for n in range(3, 17) if _rounded(a, n) != _rounded(b, n)), 17)
    values = f"{_rounded(a, digits)}{unit} -> {_rounded(b, digits)}{unit}"
    what = _SHARES[statistic].format(values) if unit else f"{_LEVELS[statistic]} {values}"
    bounds = change["interval"] and tuple(scale * bound for bound in change["interval"])
    return f"{name}  {what}  (B - A: {_rounded(b - a)}, {_interval(bounds, 3)})"


def describe_company(change: dict[str, Any]) -> str | None:
    others = change["together_with"]
    return f"moves with {listing(map(text.cell, others), 4)}" if others else None


def describe_example(example: dict[str, Any]) -> str:
    seed = "" if example["seed"] is None else f"seed {example['seed']}, "
    return f"see {seed}step {example['step']} of {example['side'].upper()}"


def _rounded(number: float, digits: int = 3) -> str:
    return f"{float(f'{number:.{digits}g}'):.{max(digits, 6)}g}"


def _interval(bounds: statistics.Interval, digits: int = 5) -> str:
    if bounds is None:
        return "95% interval not available"
    return f"95% interval [{', '.join(_rounded(bound, digits) for bound in bounds)}]"


def _describe_dip(dip: dict[str, Any]) -> list[str]:
    found = f"The largest fall in {dip['num_evaluations']} evaluations is {text.cell(dip['fall'])}."
    if dip["p_value"] is None:
        verdict = "With one episode in an evaluation, there is no telling it from noise."
    else:
        verdict = (
            f"That is {'within' if dip['within_noise'] else 'more than'} noise, allowing for "
            f"having picked the largest (p = {dip['p_value']:.2g})."
        )
    skipped = [f"{dip['num_not_finite']} evaluations have no finite mean, and are left out."]
    return [f"{found} {verdict}", *skipped * bool(dip["num_not_finite"]), ""]


def worst_pairs(result: Comparison) -> list[dict[str, Any]]:
    return sorted(result["pairs"], key=lambda row: (not row["worse"], row["difference"]))[
        :_MAX_PAIRS
    ]


def _describe_pairs(result: Comparison) -> list[str]:
    if not (pairs := result["pairs"]):
        return []
    names = ("seed", "return_a", "return_b", "difference", "parts_at_step", "parts_in")
    rows = [[*map(row.get, names), "worse" * row["worse"]] for row in worst_pairs(result)]
    lines = ["", text.table(("seed", "A", "B", "B - A", "part at step", "in", ""), rows)]
    if pairs[_MAX_PAIRS:]:
        lines.append(
            f"These are the {_MAX_PAIRS} seeds that did worst. --json has all {len(pairs)}."
        )
    if not all(row["has_actions"] for row in pairs):
        lines.append(
            "They may part earlier: add 'actions' to RecordEvaluation(fields=[...]) to see."
        )
    return lines
