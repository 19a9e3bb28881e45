"""Training runs that differ only in their seed, taken together and ranked."""

import math
from collections import Counter, defaultdict
from collections.abc import Container
from dataclasses import dataclass
from typing import Any

from rllib_tools.analysis import statistics, text
from rllib_tools.analysis.query.metrics import Scores, return_scores
from rllib_tools.analysis.query.picking import Episodes
from rllib_tools.analysis.query.sweep import Sweep, describe_setting
from rllib_tools.analysis.statistics import MIN_RUNS
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.runs.names import Label
from rllib_tools.runs.run import Run
from rllib_tools.runs.settings import Parameters
from rllib_tools.support.grouping import grouped

# The name of a group whose runs differ in nothing but their seed.
ALL_RUNS = "all runs"
TOO_FEW = f"There are too few runs to tell: that takes {MIN_RUNS} for each setting"

BY_TRAINING = "This ranking is by training's return, since some runs have no evaluation episodes."

Row = dict[str, Any]


@dataclass(frozen=True)
class Group:
    """The picked episodes of each of some runs, by the run's name."""

    name: str
    setting: Parameters | None
    runs: dict[str, list[Entry]]
    continued: tuple[str, ...] = ()  # left out, since one of `runs` went on from each

    @property
    def entries(self) -> list[Entry]:
        return [entry for own in self.runs.values() for entry in own]

    def run_means(self, scores: Scores) -> list[float]:
        by_run = map(scores.of, self.runs.values())
        return [statistics.mean(values) for values in by_run if values]

    def iterations(self) -> list[int]:
        return sorted({entry.iteration or 0 for entry in self.entries})


def group_runs(episodes: Episodes, entries: list[Entry]) -> list[Group]:
    runs = grouped(entries, episodes.runs.of)
    apart = _scored_apart({run.name: own[-1] for run, own in runs.items()})
    settings = {run: episodes.sweep.setting_of(own[-1]) for run, own in runs.items()}
    return join_runs(runs, settings, episodes.sweep, apart)


def join_runs(
    runs: dict[Run, list[Entry]],
    settings: dict[Run, Parameters | None],
    sweep: Sweep,
    apart: Container[str] = (),
) -> list[Group]:
    """Groups runs by setting. One with unknown or changing parameters, as under PBT, stays alone.

    A run from which others of its group branched is left out in their favour.
    """
    members: dict[object, list[Run]] = defaultdict(list)
    for run in runs:
        examples = {entry.params_digest: entry for entry in run.episodes}.values()
        has_changed = len({repr(sweep.setting_of(entry)) for entry in examples}) > 1
        is_alone = settings[run] is None or has_changed or run.name in apart
        members[run if is_alone else repr(settings[run])].append(run)
    groups = []
    for key, own in members.items():
        setting = settings[own[0]]
        name = key.name if isinstance(key, Run) else describe_setting(setting or {}) or ALL_RUNS
        ancestors = {stint for run in own for stint in run.ancestors}
        continued = tuple(run.name for run in own if run.stints[-1] in ancestors)
        counted = {run.name: runs[run] for run in own if run.name not in continued}
        groups.append(Group(name, setting, counted, continued))
    return groups


def _scored_apart(runs: dict[str, Entry]) -> set[str]:
    """The scores of `evaluate` that must not count as seeds of a setting.

    In a trial's folder, one has that trial's parameters. It can stand for the trial only if nothing
    else that is picked does, and if all are under the same values of `--vary`.
    """
    per_folder = Counter(entry.file.run_folder for entry in runs.values())
    conditions = {Label.of(entry, has_name=False).condition for entry in runs.values()}
    return {
        name
        for name, entry in runs.items()
        if entry.label and (per_folder[entry.file.run_folder] > 1 or len(conditions) > 1)
    }


def group_rows(
    groups: list[Group], scores: Scores, picked_by: str | None = None, success: Scores | None = None
) -> list[Row]:
    """A row for each group, the best first. `picked_by` is as `Query` gives it."""

    def badness(group: Group) -> float:
        value = scores.metric.sign * statistics.mean(group.run_means(scores))
        return -statistics.nan_as_lowest(value)

    returns = return_scores(entry for group in groups for entry in group.entries)
    ranked = sorted(groups, key=badness)
    best = ranked[0].run_means(scores)
    ranks: dict[float, int] = {}
    for place, group in enumerate(ranked, 1):
        tied = (
            rank for other, rank in ranks.items() if statistics.all_equal([other, badness(group)])
        )
        ranks.setdefault(badness(group), next(tied, place))
    rows = []
    for group in ranked:
        rank = ranks[badness(group)]
        values = group.run_means(scores)
        can_tell = min(len(best), len(values)) >= MIN_RUNS and math.isfinite(sum(best + values))
        is_judged = can_tell and rank > 1 and picked_by is None
        successes = group.run_means(success) if success else []
        of_return = _figures(group, returns)
        rows.append(
            {
                "rank": rank,
                "source": "evaluation",
                "group": group.name,
                "params": group.setting,
                "runs": len(group.runs),
                "trials": list(group.runs),
                "continued": list(group.continued),
                "iterations": group.iterations(),
                "episodes": len(group.entries),
                "picked_by": picked_by,
                "return_mean": of_return["mean"],
                "return_interval_over_runs": of_return["interval"],
                "return_iqm": of_return["iqm"],
                "iqm_interval_over_runs": of_return["iqm_interval"],
                "success_mean": statistics.mean(successes) if successes else None,
                "metric": of_return if scores.metric.is_return else _figures(group, scores),
                "behind_best": statistics.differ(best, values) if is_judged else None,
            }
        )
    return rows


def _figures(group: Group, scores: Scores) -> Row:
    values = group.run_means(scores)
    return {
        **scores.figures(values, is_share=False),
        "iqm_interval": statistics.interquartile_interval(values),
    }


def describe_groups(rows: list[Row]) -> str:
    name = rows[0]["metric"]["name"]
    shows_success = name != "success" and any(row["success_mean"] is not None for row in rows)

    def cells(row: Row) -> dict[str, object]:
        metric = row["metric"]
        percent = text.is_percentage(metric["name"], metric["is_share"])
        own = {key: row[key] for key in ("rank", "group", "runs")}
        own["iteration"] = text.span(row["iterations"])
        if row["picked_by"]:
            own["picked episodes"] = row["episodes"]
        own[f"mean {name}"] = text.figure(metric["mean"], percent)
        own["95% interval"] = text.interval_cell(metric["interval"], metric["all_equal"], percent)
        own["IQM"] = text.figure(metric["iqm"], percent)
        own["its 95% interval"] = text.interval_cell(metric["iqm_interval"], False, percent)
        if shows_success:
            own["success"] = text.figure(row["success_mean"], percent=True)
        return own

    table = text.table_of(list(map(cells, rows)))
    return "\n".join([table, "", *conclusions(rows), statistics.RUNS_NOTE])


def conclusions(rows: list[Row]) -> list[str]:
    first, *others = rows
    lines = [BY_TRAINING] if first["source"] == "training" else []
    if first["picked_by"]:
        lines.append(
            f"These figures are only of the episodes picked by {text.cell(first['picked_by'])}, "
            "so their order does not say which setting is better. To rank by a condition, give "
            "it as --metric."
        )
    elif any(row["runs"] < MIN_RUNS for row in rows):
        lines.append(f"{TOO_FEW}. With fewer, the order may be luck.")
    tied = [text.cell(row["group"]) for row in rows if row["rank"] == 1]
    if tied[1:]:
        lines.append(f"It is a tie between {', '.join(tied)}.")
    close = [text.cell(row["group"]) for row in others if row["behind_best"] is False]
    leader = text.cell(first["group"])
    if close:
        lines.append(f"The lead of {leader} over {', '.join(close)} is within noise.")
    elif others and all(row["behind_best"] for row in others):
        lines.append(f"{leader} is clearly ahead.")
    if len({iteration for row in rows for iteration in row["iterations"]}) > 1:
        lines.append("These figures are from several iterations. To take one, give --iteration.")
    num_continued = sum(len(row["continued"]) for row in rows)
    if num_continued:
        lines.append(
            f"{num_continued} runs count by the runs that went on from their checkpoints. Those "
            "that share a checkpoint are more alike than seeds are."
        )
    if any(row["params"] is None for row in rows):
        lines.append("Runs whose parameters were not recorded are not joined.")
    return lines
