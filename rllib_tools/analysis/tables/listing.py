"""A row an evaluation, or a row an episode."""

import shlex
from collections import Counter, defaultdict
from typing import Any

from rllib_tools.analysis import statistics, text
from rllib_tools.analysis.query.picking import Episodes
from rllib_tools.analysis.query.sweep import describe_value
from rllib_tools.analysis.query.where.search import Picked
from rllib_tools.episodes import incidents
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.support.checks import listing

Row = dict[str, Any]
_MAX_PARAMETERS = 4


def evaluation_rows(episodes: Episodes, entries: list[Entry]) -> list[Row]:
    rows = []
    evaluations = list(episodes.evaluations(entries).items())
    for (trial, iteration), own in episodes.track(evaluations, "Summing up evaluations"):
        returns = [entry.episode_return for entry in own]
        rows.append(
            {
                "trial": trial,
                "iteration": iteration,
                "episodes": len(own),
                "num_played": own[0].num_played,
                "num_missing": own[0].num_missing,
                "return_mean": statistics.mean(returns),
                "return_interval_over_episodes": statistics.interval(returns),
                "return_iqm": statistics.interquartile_mean(returns),
                "length_mean": statistics.mean([entry.length for entry in own]),
                "endings": dict(Counter(entry.ending for entry in own)),
                "label": own[0].label,
                "abandoned": own[0] in episodes.abandoned,
                "params": episodes.sweep.shown_of(own[0]),
            }
        )
    return rows


def episode_rows(episodes: Episodes, picked: Picked) -> list[Row]:
    fields = ("iteration", "index", "seed", "episode_return", "length", "ending", "episode_id")
    return [
        {"trial": episodes.trial_of(e), **{n: getattr(e, n) for n in fields}, "first_step": step}
        for e, step in picked.items()
    ]


def incident_rows(episodes: Episodes, entries: list[Entry]) -> list[Row]:
    fields = ("iteration", "source", "runner", "length", "episode_id", "incident")
    return [
        {
            "trial": episodes.trial_of(entry),
            **{name: getattr(episode, name) for name in fields},
            "what": incidents.headline(episode),
        }
        for entry, episode in episodes.load_with_entries(entries, "Reading incidents")
    ]


def describe_incidents(rows: list[Row]) -> str:
    header = ("trial", "iteration", "source", "id", "incident", "what")
    short = [{**row, "id": (row["episode_id"] or "")[:8]} for row in rows]
    table = text.table(header[:-1], [[row[name] for name in header[:-1]] for row in short])
    whats = ["what", *(text.cell(row["what"]) for row in rows)]
    return "\n".join(map("  ".join, zip(table.splitlines(), whats, strict=True)))


def count_incidents(entries: list[Entry]) -> str:
    counts = Counter(entry.incident for entry in entries)
    kinds = ", ".join(f"{count} {text.cell(reason)}" for reason, count in counts.most_common())
    return f"Incidents kept: {kinds}."


def describe_episodes(rows: list[Row]) -> str:
    has_steps = any(row["first_step"] is not None for row in rows)
    names = [name for name in rows[0] if has_steps or name != "first_step"]
    return text.table(names, [list(map(row.get, names)) for row in rows])


def describe_evaluations(rows: list[Row], num_superseded: int) -> str:
    swept = [name for name in rows[0]["params"] if any(r["params"][name] is not None for r in rows)]
    shown = swept[:_MAX_PARAMETERS]

    def cells(row: Row) -> list[Any]:
        count = str(row["episodes"])
        if (row["num_played"] or 0) > row["episodes"]:
            count += f" of {row['num_played']}"
        if row["num_missing"]:
            count += f" ({row['num_missing']} missing)"
        endings = ", ".join(
            f"{number} {ending}" for ending, number in sorted(row["endings"].items())
        )
        figures = ("return_mean", "return_interval_over_episodes", "return_iqm", "length_mean")
        iteration = f"(abandoned) {row['iteration']}" if row["abandoned"] else row["iteration"]
        values = [text.shortened(describe_value(row["params"][name]), 24) for name in shown]
        return [row["trial"], *values, iteration, count, *(row[name] for name in figures), endings]

    header = (
        "label" if all(row["label"] for row in rows) else "trial",
        *shown,
        "iteration",
        "episodes",
        "return",
        "95% interval",
        "IQM",
        "length",
        "endings",
    )
    lines = [text.table(header, map(cells, rows)), ""]
    means = defaultdict(list)
    for row in rows:
        if not row["abandoned"] and not row["label"]:
            means[row["trial"]].append(row["return_mean"])
    for trial, own in means.items():
        ends = f"{text.cell(own[0])} to {text.cell(own[-1])}"
        lines.append(f"{text.cell(trial)}  {text.sparkline(own)}  {ends}")
    lines += [""] * bool(means) + [statistics.NOTE]
    if rest := swept[_MAX_PARAMETERS:]:
        lines.append(f"The trials also differ in {listing(map(text.cell, rest), 8)}. See --json.")
    if any(row["abandoned"] for row in rows):
        lines.append(
            "Abandoned iterations are those after a checkpoint that training went back to."
        )
    if num_superseded:
        lines.append(
            f"{num_superseded} episodes are left out: their iterations were evaluated again."
        )
    return "\n".join(lines)


def next_steps(path: str, rows: list[Row], can_replay: bool) -> str:
    """What to type after `evaluate`, which wrote these rows to this quoted path."""
    last = f"--trial {shlex.quote(rows[-1]['trial'])}"
    commands = [f"show {path} {last} --worst --keys 'policy/*'", f"report {path}"]
    if can_replay:
        commands.insert(1, f"replay {path} {last} --worst --trust --video worst.mp4")
    if len(rows) > 1:
        commands.insert(0, f"compare {path} --trial {shlex.quote(rows[0]['trial'])} {last}")
    return "\n".join(
        ["", f"The episodes are in {path}. Next:", *(f"  rllib-tools {c}" for c in commands)]
    )
