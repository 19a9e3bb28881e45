"""The options that a page was made with, as they are typed."""

import shlex

from rllib_tools.analysis.query.picking import Query
from rllib_tools.analysis.query.seeds import format_seeds
from rllib_tools.episodes.naming import Selection

_PICKING = ("trials", "iterations", "filters", "extremes", "incidents")


def typed_options(pick: Query, selection: Selection) -> dict[str, str]:
    """The options in groups, of which each command that the page offers takes some."""
    groups = {
        "trials": _repeated("--trial", *pick.trials),
        "iterations": _repeated(
            "--iteration", *(text for each in pick.iterations for text in _spans(each))
        ),
        "filters": _filters(pick),
        "extremes": _extremes(pick),
        "incidents": ["--incidents"] * pick.incidents,
        "player": pick.player.options if pick.player else [],
        "metric": pick.metric.options,
        "keys": _repeated("--keys", *selection.keys or ()),
        "exclude": _repeated("--exclude", *selection.exclude or ()),
    }
    return {name: shlex.join(words) for name, words in groups.items()}


def picked_note(pick: Query) -> str | None:
    options = typed_options(pick, Selection())
    given = [options[name] for name in _PICKING]
    if not any(given):
        return None
    if options["extremes"]:
        given.append(options["metric"])
    return (
        f"Only the episodes picked by {' '.join(filter(None, given))} are here. Each mean is of "
        "those, and not of the whole run."
    )


def _filters(pick: Query) -> list[str]:
    words = _repeated("--id", *pick.ids)
    if pick.seeds:
        words += ["--seed", format_seeds(pick.seeds)]
    if pick.where is not None:
        words += ["--where", pick.where]
    return words


def _extremes(pick: Query) -> list[str]:
    words = ["--best"] * bool(pick.best) + ["--worst"] * bool(pick.worst)
    count = max(pick.best, pick.worst)
    if count > 1:
        words += ["--count", str(count)]
    return words


def _spans(wanted: int | range | str) -> list[str]:
    if not isinstance(wanted, range):
        return [str(wanted)]
    if wanted.step == 1:
        return [f"{wanted.start}-{wanted.stop - 1}"]
    return list(map(str, wanted))


def _repeated(flag: str, *values: str) -> list[str]:
    return [word for value in values for word in (flag, value)]
