"""The tables of `ls` and `evaluate`: a row for each evaluation, episode or incident."""

import shlex
from collections import Counter
from typing import Any

from rllib_tools.analysis import statistics, text
from rllib_tools.analysis.query.copies import describe_copies
from rllib_tools.analysis.query.metrics import Metric, Scores, return_scores
from rllib_tools.analysis.query.picking import Episodes
from rllib_tools.analysis.query.sweep import parameter_columns
from rllib_tools.analysis.query.where.search import Picked
from rllib_tools.analysis.tables.groups import Row
from rllib_tools.episodes import incidents
from rllib_tools.episodes.errors import StorageError
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.runs.figures import REPORTED_RETURN
from rllib_tools.runs.names import Label
from rllib_tools.support.arguments import listing
from rllib_tools.support.grouping import grouped
from rllib_tools.support.log import logger

Evaluations = dict[tuple[str, int | None], list[Entry]]


def evaluation_rows(episodes: Episodes, entries: list[Entry]) -> list[Row]:
    """A row for each evaluation, by the metric that `episodes` was opened with.

    Those that `evaluate` wrote come in the order in which it played them.
    """
    evaluations = episodes.evaluations(entries)
    ordered = list(evaluations.items())
    if all(own[0].label for own in evaluations.values()):
        ordered.sort(key=lambda item: item[1][0].written_at or "")
    scores, returns = episodes.scores(entries), return_scores(entries)
    success = episodes.quick_success(entries)
    training = _training_returns(episodes, evaluations)
    rows = []
    for (trial, iteration), picked in episodes.track(ordered, "Summing up evaluations"):
        own = episodes.copies.distinct(picked)
        of_return = _figures(own, returns)
        rate = None
        if success is not None and success.of(own):
            rate = statistics.Estimate.of(success.of(own), success.is_share)
        rows.append(
            {
                "trial": trial,
                "iteration": iteration,
                "episodes": len(own),
                "num_copies": len(picked) - len(own),
                "num_played": own[0].num_played,
                "num_missing": own[0].num_missing,
                "return_mean": of_return["mean"],
                "return_interval_over_episodes": of_return["interval"],
                "return_iqm": of_return["iqm"],
                "training_return_mean": training.get((trial, iteration)),
                "success_mean": rate and rate.mean,
                "success_interval": rate and rate.interval,
                "metric": of_return if scores.metric.is_return else _figures(own, scores),
                "length_mean": statistics.mean([entry.length for entry in own]),
                "endings": dict(Counter(entry.ending for entry in own)),
                "label": own[0].label,
                "condition": Label.of(own[0]).condition,
                "abandoned": own[0] in episodes.abandoned,
                "params": episodes.sweep.shown_of(own[0]),
            }
        )
    return rows


def _figures(entries: list[Entry], scores: Scores) -> Row:
    values = scores.of(entries)
    return {
        **scores.figures(values, scores.is_share),
        "num_left_out": len(entries) - len(values),
        "num_counted_as_0": len(scores.unreported.intersection(entries)),
    }


def _training_returns(
    episodes: Episodes, evaluations: Evaluations
) -> dict[tuple[str, int | None], float]:
    """RLlib's mean return in training, by run and iteration, where the results were kept."""
    if episodes.player is not None:  # RLlib's return is the sum over all agents
        return {}
    found: dict[tuple[str, int | None], float] = {}
    standing = {key for key, own in evaluations.items() if own[0] not in episodes.abandoned}
    for run in {episodes.runs.of(own[0]) for own in evaluations.values()}:
        try:
            _, at, values = run.read().iterations.column(REPORTED_RETURN)
        except (OSError, StorageError) as error:  # the episodes are worth showing without them
            logger.warning("The results of training of %s cannot be read: %s", run.name, error)
            continue
        pairs = zip(at.tolist(), values.tolist(), strict=True)
        found |= {(run.name, n): value for n, value in pairs if (run.name, n) in standing}
    return found


def episode_rows(episodes: Episodes, picked: Picked) -> list[Row]:
    """A row for each episode. It has `success` and `metric` where there are such."""
    fields = ["iteration", "index", "seed", "episode_return", "length", "ending", "episode_id"]
    if any(entry.success is not None for entry in picked):
        fields.insert(-1, "success")
    scores = None if episodes.metric.is_return else episodes.scores(list(picked))
    rows = []
    for entry, step in picked.items():
        row = {"trial": episodes.trial_of(entry)} | {name: getattr(entry, name) for name in fields}
        if scores is not None:
            row["metric"] = scores.values.get(entry)
        rows.append(row | {"first_step": step})
    return rows


def incident_rows(episodes: Episodes, entries: list[Entry]) -> list[Row]:
    fields = ("iteration", "source", "runner", "length", "episode_id", "incident")
    return [
        {
            "trial": episodes.trial_of(entry),
            **{name: getattr(episode, name) for name in fields},
            "what": incidents.headline(episode),
        }
        for entry, episode in episodes.loader.load(entries, "Reading incidents")
    ]


def describe_incidents(rows: list[Row]) -> str:
    """The table of `ls --incidents`. Its last column is a sentence, and is aligned left."""
    header = ("trial", "iteration", "source", "id", "incident")
    short = [{**row, "id": (row["episode_id"] or "")[:8]} for row in rows]
    table = text.table(header, [[row[name] for name in header] for row in short])
    whats = ["what", *(text.cell(row["what"]) for row in rows)]
    return "\n".join(map("  ".join, zip(table.splitlines(), whats, strict=True)))


def count_incidents(entries: list[Entry]) -> str:
    counts = Counter(entry.incident for entry in entries)
    kinds = ", ".join(f"{count} {text.cell(reason)}" for reason, count in counts.most_common())
    return f"Incidents kept: {kinds}."


def describe_episodes(rows: list[Row], metric: str) -> str:
    names = list(rows[0])
    if all(row["first_step"] is None for row in rows):
        names.remove("first_step")
    if "metric" in names and metric in names:
        names.remove("metric")
    header = [metric if name == "metric" else name for name in names]
    return text.table(header, [list(map(row.get, names)) for row in rows])


def describe_evaluations(rows: list[Row], num_superseded: int) -> str:
    swept = [name for name in rows[0]["params"] if any(r["params"][name] is not None for r in rows)]
    shown = parameter_columns([row["params"] for row in rows])
    columns = _columns(rows, shown)
    header = [heading for heading, _ in columns]
    lines = [text.table(header, zip(*(cells for _, cells in columns), strict=True)), ""]
    charts = _charts(rows)
    if charts:
        lines += [*charts, ""]
    lines.append(statistics.NOTE)
    lines += text.lacking_notes(
        rows[0]["metric"]["name"],
        num_left_out=sum(row["metric"]["num_left_out"] for row in rows),
        num_counted_as_0=sum(row["metric"]["num_counted_as_0"] for row in rows),
    )
    lines += describe_copies(sum(row["num_copies"] for row in rows))
    if "training return" in header:
        lines.append("Training's return is RLlib's mean over the latest episodes of training.")
    rest = [text.cell(name) for name in swept if name not in shown]
    if rest:
        lines.append(f"The trials also differ in {listing(rest, 8)}. See --json.")
    if any(row["abandoned"] for row in rows):
        lines.append(
            "Abandoned iterations are those after a checkpoint that training went back to."
        )
    if num_superseded:
        lines.append(
            f"{num_superseded} episodes are left out: their iterations were evaluated again."
        )
    return "\n".join(lines)


def _columns(rows: list[Row], parameters: dict[str, list[str]]) -> list[tuple[str, list[Any]]]:
    metrics = [row["metric"] for row in rows]
    name, is_share = metrics[0]["name"], metrics[0]["is_share"]
    percent = text.is_percentage(name, is_share)
    are_labelled = all(row["label"] for row in rows)
    columns: list[tuple[str, list[Any]]] = [
        ("label" if are_labelled else "trial", [row["trial"] for row in rows])
    ]
    columns += parameters.items()
    iterations = [
        f"(abandoned) {r['iteration']}" if r["abandoned"] else r["iteration"] for r in rows
    ]
    intervals = [text.interval_cell(m["interval"], m["all_equal"], percent) for m in metrics]
    columns += [
        ("iteration", iterations),
        ("episodes", list(map(_count_cell, rows))),
        (name, [text.figure(metric["mean"], percent) for metric in metrics]),
        ("95% interval", intervals),
    ]
    if not percent:
        columns.append(("IQM", [metric["iqm"] for metric in metrics]))
    if name == "return" and any(row["training_return_mean"] is not None for row in rows):
        columns.append(("training return", [row["training_return_mean"] for row in rows]))
    if _shows_success(rows):
        columns.append(("success", [text.figure(row["success_mean"], True) for row in rows]))
    if name != "length":
        columns.append(("length", [row["length_mean"] for row in rows]))
    endings = [", ".join(f"{n} {end}" for end, n in sorted(r["endings"].items())) for r in rows]
    return [*columns, ("endings", endings)]


def _shows_success(rows: list[Row]) -> bool:
    is_the_metric = rows[0]["metric"]["name"] == "success"
    return not is_the_metric and any(row["success_mean"] is not None for row in rows)


def _count_cell(row: Row) -> str:
    count = str(row["episodes"])
    if (row["num_played"] or 0) > row["episodes"]:
        count += f" of {row['num_played']}"
    if row["num_missing"]:
        count += f" ({row['num_missing']} missing)"
    return count


def _charts(rows: list[Row]) -> list[str]:
    charted = [row for row in rows if not row["abandoned"] and not row["label"]]
    lines = []
    for trial, own in grouped(charted, lambda row: row["trial"]).items():
        metric = own[0]["metric"]
        percent = text.is_percentage(metric["name"], metric["is_share"])
        line = f"{text.cell(trial)}  {_chart([row['metric']['mean'] for row in own], percent)}"
        successes = [row["success_mean"] for row in own]
        if _shows_success(own) and None not in successes:
            line += f"    success  {_chart(successes, percent=True)}"
        lines.append(line)
    return lines


def _chart(values: list[float], percent: bool) -> str:
    first, last = text.figure(values[0], percent), text.figure(values[-1], percent)
    return f"{text.sparkline(values)}  {first} to {last}"


def next_steps(
    path: str, rows: list[Row], side: list[str], to_replay: list[str] | None, has_outputs: bool
) -> str:
    """The commands to suggest after `evaluate` has written these rows to `path`, already quoted.

    `side` has the options that name an agent, and `to_replay` those that `replay` needs, if it can
    work at all.
    """
    metric = Metric(rows[0]["metric"]["name"], rows[0]["metric"]["lower_is_better"])
    judged = "".join(f" {shlex.quote(word)}" for word in [*metric.options, *side])
    worst = f"{path} --trial {shlex.quote(rows[-1]['trial'])} --worst{judged}"
    commands = []
    if len(rows) > 1:
        a, b = map(shlex.quote, _to_compare(rows))
        commands.append(f"compare {path} --trial {a} --trial {b}{judged}")
    commands.append(f"show {worst}" + " --keys 'policy/*'" * has_outputs)
    if to_replay is not None:
        commands.append(f"replay {worst} {shlex.join(to_replay)} --video worst.mp4")
    commands.append(f"report {path}{judged}")
    lines = [f"  rllib-tools {command}" for command in commands]
    return "\n".join(["", f"The episodes are in {path}. Next:", *lines])


def _to_compare(rows: list[Row]) -> tuple[str, str]:
    """Two names for `--trial` that differ in the checkpoint or in the condition, not in both."""
    labels = [Label.split(row["label"] or row["trial"], row["condition"]) for row in rows]
    last = labels[-1]
    others = [
        position
        for position, label in enumerate(labels[:-1])
        if label.condition == last.condition and label.checkpoint != last.checkpoint
    ]
    if not others:
        own = [p for p, label in enumerate(labels[:-1]) if label.checkpoint == last.checkpoint]
        return rows[own[0] if own else 0]["trial"], rows[-1]["trial"]
    # A label that the folder holds twice is no longer the name of a trial.
    if all(row["trial"] == row["label"] for row in rows):
        return labels[others[0]].checkpoint, last.checkpoint
    return rows[others[-1]]["trial"], rows[-1]["trial"]
