"""Training runs that differ only in their seed, taken together."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from rllib_tools.analysis import statistics, text
from rllib_tools.analysis.query.picking import Episodes
from rllib_tools.analysis.query.sweep import describe_setting
from rllib_tools.episodes.parameters import Parameters
from rllib_tools.episodes.reading.entry import Entry

MIN_RUNS = 5
TOO_FEW = f"There are too few runs to tell: that takes {MIN_RUNS} for each setting"


@dataclass(frozen=True)
class Group:
    """The picked episodes of each of some runs, by the run's name."""

    name: str
    setting: Parameters | None
    runs: dict[str, list[Entry]]

    def scores(self) -> list[float]:
        return [statistics.mean([e.episode_return for e in own]) for own in self.runs.values()]

    def iterations(self) -> list[int]:
        return sorted({entry.iteration or 0 for own in self.runs.values() for entry in own})


def group_runs(episodes: Episodes, entries: list[Entry]) -> list[Group]:
    """A run whose parameters are not known, or have changed as under PBT, stays by itself."""
    runs: dict[str, list[Entry]] = defaultdict(list)
    settings: dict[str, set[str]] = defaultdict(set)
    for entry in entries:
        runs[episodes.trial_of(entry)].append(entry)
    for entry in {(episodes.trial_of(e), e.params_digest): e for e in episodes.stored}.values():
        settings[episodes.trial_of(entry)].add(repr(episodes.sweep.setting_of(entry)))
    groups: dict[object, Group] = {}
    for trial, own in runs.items():
        setting = episodes.sweep.setting_of(own[-1])
        if setting is None or len(settings[trial]) > 1:
            groups[trial,] = Group(trial, setting, {trial: own})
        else:
            new = Group(describe_setting(setting) or "all runs", setting, {})
            groups.setdefault(repr(setting), new).runs[trial] = own
    return list(groups.values())


def group_rows(groups: list[Group]) -> list[dict[str, Any]]:
    """The highest mean comes first."""
    means = [statistics.mean(group.scores()) for group in groups]
    order = sorted(
        range(len(groups)), key=lambda i: math.inf if math.isnan(means[i]) else -means[i]
    )
    best, rows = groups[order[0]].scores(), []
    for rank, position in enumerate(order, 1):
        group = groups[position]
        scores = group.scores()
        can_tell = min(len(best), len(scores)) >= MIN_RUNS and math.isfinite(sum(best + scores))
        rows.append(
            {
                "rank": rank,
                "group": group.name,
                "params": group.setting,
                "runs": len(scores),
                "trials": list(group.runs),
                "iterations": group.iterations(),
                "return_mean": means[position],
                "return_interval_over_runs": statistics.interval(scores),
                "return_iqm": statistics.interquartile_mean(scores),
                "iqm_interval_over_runs": statistics.interquartile_interval(scores),
                "behind_best": statistics.differ(best, scores) if can_tell and rank > 1 else None,
            }
        )
    return rows


def describe_groups(rows: list[dict[str, Any]]) -> str:
    figures = ("return_mean", "return_interval_over_runs", "return_iqm", "iqm_interval_over_runs")
    header = ("rank", "group", "runs", "iteration", "mean", "95% interval", "IQM", "95% interval")
    cells = [
        [
            row["rank"],
            row["group"],
            row["runs"],
            text.span(row["iterations"]),
            *map(row.get, figures),
        ]
        for row in rows
    ]
    return "\n".join([text.table(header, cells), "", *conclusions(rows), statistics.RUNS_NOTE])


def conclusions(rows: list[dict[str, Any]]) -> list[str]:
    lines = []
    close = [row for row in rows[1:] if row["behind_best"] is False]
    if any(row["runs"] < MIN_RUNS for row in rows):
        lines.append(f"{TOO_FEW}. With fewer, the order may be luck and intervals are too narrow.")
    if close:
        names = ", ".join(text.cell(row["group"]) for row in close)
        lines.append(f"The lead of {text.cell(rows[0]['group'])} over {names} is within noise.")
    elif rows[1:] and all(row["behind_best"] for row in rows[1:]):
        lines.append(f"{text.cell(rows[0]['group'])} is clearly ahead.")
    if len({tuple(row["iterations"]) for row in rows}) > 1 or len(rows[0]["iterations"]) > 1:
        lines.append("These figures are from several iterations. To take one, give --iteration.")
    if any(row["params"] is None for row in rows):
        lines.append("Runs whose parameters were not recorded are not joined.")
    return lines
