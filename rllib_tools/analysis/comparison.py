"""Two evaluations side by side, paired by seed where they can be."""

import dataclasses
from collections import Counter
from dataclasses import dataclass
from typing import Any

from rllib_tools.analysis import statistics, text
from rllib_tools.analysis.difference import parting
from rllib_tools.analysis.query import Episodes, Query, score
from rllib_tools.analysis.setups import setup_differences, starts_differ
from rllib_tools.episodes.reading.catalog import Entry
from rllib_tools.support.checks import listing
from rllib_tools.support.paths import describe as describe_path


@dataclass(frozen=True)
class Side:
    episodes: Episodes
    trial: str
    iteration: int | None
    entries: list[Entry]

    def name(self, *, with_path: bool) -> str:
        own = f"{self.trial} at iteration {self.iteration}"
        return f"{describe_path(self.episodes.path)}: {own}" if with_path else own

    def by_seed(self) -> dict[int, Entry]:
        counts = Counter(entry.seed for entry in self.entries)
        return {e.seed: e for e in self.entries if e.seed is not None and counts[e.seed] == 1}


def sides(first: Episodes, second: Episodes | None, pick: Query) -> tuple[Side, Side]:
    """Two paths or trials meet at their last iteration, and one trial's first meets its last."""
    if first.incidents or (second and second.incidents):
        raise ValueError(
            "Incidents are no sample of a policy's episodes, so they are not compared. "
            "See them with `ls --incidents`."
        )
    if len(pick.trials) > 2 or len(pick.iterations) > 2:
        raise ValueError("compare takes --trial or --iteration twice at most.")
    one_trial = second is None and len(pick.trials) < 2
    if (
        one_trial
        and not pick.trials
        and len({trial for trial, _ in first.evaluations(first.pick(pick))}) == 2
    ):
        trials = dict.fromkeys(trial for trial, _ in first.evaluations(first.pick(pick)))
        pick, one_trial = dataclasses.replace(pick, trials=list(trials)), False
    iterations = list(pick.iterations) or (["first", "last"] if one_trial else ["last"])
    if one_trial and len(iterations) == 1:
        iterations.append("last")

    def side(episodes: Episodes, position: int) -> Side:
        trials = [pick.trials[position]] if pick.trials else []
        own = dataclasses.replace(pick, trials=trials, iterations=[iterations[position]])
        found = episodes.evaluations(episodes.pick(own))
        if len(found) > 1:
            raise ValueError(
                f"Each side must be one evaluation, and {len(found)} fit: "
                f"{listing((f'{t} at {i}' for t, i in found), 6)}. Add --trial or --iteration."
            )
        (((trial, iteration), entries),) = found.items()
        return Side(episodes, trial, iteration, entries)

    a, b = side(first, 0), side(second or first, -1)
    if a.entries == b.entries:
        raise ValueError(
            f"Both sides are iteration {a.iteration}. Give --iteration or --trial twice."
        )
    return a, b


def compare(a: Side, b: Side) -> dict[str, Any]:
    """Differences are b less a."""
    seeds_a, seeds_b = a.by_seed(), b.by_seed()
    pairs = [(seeds_a[seed], seeds_b[seed]) for seed in seeds_a if seed in seeds_b]
    used = [[pair[i] for pair in pairs] or side.entries for i, side in enumerate((a, b))]
    before, after = ([entry.episode_return for entry in own] for own in used)
    rows: list[dict[str, Any]] = []
    num_other_starts = 0
    for one, other in pairs:
        episodes = a.episodes.load_one(one), b.episodes.load_one(other)
        parted = parting(*episodes)
        num_other_starts += starts_differ(*episodes)
        rows.append(
            {
                "seed": one.seed,
                "return_a": one.episode_return,
                "return_b": other.episode_return,
                "difference": other.episode_return - one.episode_return,
                "worse": score(other) < score(one),
                "has_actions": all(episode.actions is not None for episode in episodes),
                "parts_at_step": parted and parted.step,
                "parts_in": parted and parted.field,
            }
        )
    differences = [row["difference"] for row in rows]
    summaries = [list(side.episodes.load(side.entries, steps=False)) for side in (a, b)]
    if not all(summaries):
        raise ValueError("One side has no episode that can be read.")
    setups = setup_differences(summaries[0], summaries[1], num_other_starts)
    return {
        **{
            name: {
                "name": side.name(with_path=a.episodes is not b.episodes),
                "trial": side.trial,
                "iteration": side.iteration,
                "episodes": len(own),
                "return_mean": statistics.mean(own),
            }
            for name, side, own in (("a", a, before), ("b", b, after))
        },
        "setup_differences": list(map(dataclasses.asdict, setups)),
        "paired": bool(pairs),
        "num_left_out": len(a.entries) + len(b.entries) - len(before) - len(after),
        "difference": statistics.mean(after) - statistics.mean(before),
        "interval_over_episodes": statistics.interval(differences)
        if pairs
        else statistics.interval(after, before),
        "worse_seeds": [row["seed"] for row in rows if row["worse"]],
        "pairs": rows,
    }


def describe(result: dict[str, Any]) -> str:
    lines = [
        f"{name.upper()}: {text.cell(side['name'])}, "
        f"{side['episodes']} episodes, mean return {text.cell(side['return_mean'])}"
        for name, side in ((name, result[name]) for name in "ab")
    ]
    if setups := [f"  {text.cell(each['text'])}" for each in result["setup_differences"]]:
        lines = ["A and B differ in more than their weights:", *setups, "", *lines]
    how = "paired by seed" if result["paired"] else "unpaired, since no seed is shared"
    bounds = text.cell(result["interval_over_episodes"]) or "not available"
    lines.append(f"B - A: {text.cell(result['difference'])}, 95% interval {bounds}, {how}")
    if result["num_left_out"]:
        lines.append(f"{result['num_left_out']} episodes have no partner and are left out.")
    if pairs := sorted(result["pairs"], key=lambda row: (not row["worse"], row["difference"])):
        lines += [f"{len(result['worse_seeds'])} of {len(pairs)} seeds got worse.", ""]
        names = ("seed", "return_a", "return_b", "difference", "parts_at_step", "parts_in")
        rows = [[*map(row.get, names), "worse" * row["worse"]] for row in pairs]
        lines.append(text.table(("seed", "A", "B", "B - A", "part at step", "in", ""), rows))
        if not all(row["has_actions"] for row in pairs):
            lines.append(
                "They may part earlier: add 'actions' to RecordEvaluation(fields=[...]) to see."
            )
    return "\n".join([*lines, "", statistics.NOTE])
