"""The options that a page was made with, as they are typed."""

import itertools
import shlex
from collections.abc import Iterable

from rllib_tools.analysis.query.picking import Query
from rllib_tools.analysis.query.seeds import format_seeds
from rllib_tools.episodes.naming import Selection

_PICKING = ("trials", "iterations", "filters", "extremes", "incidents")


def typed_options(pick: Query, selection: Selection) -> dict[str, str]:
    """The options in groups, of which each command that the page offers takes some."""
    seeds = [format_seeds(pick.seeds)] if pick.seeds else []
    where = [] if pick.where is None else [pick.where]
    extremes = ["--best"] * bool(pick.best) + ["--worst"] * bool(pick.worst)
    count = max(pick.best, pick.worst)
    groups = {
        "trials": _repeated("--trial", pick.trials),
        "iterations": _repeated("--iteration", itertools.chain(*map(_spans, pick.iterations))),
        "filters": _repeated("--id", pick.ids)
        + _repeated("--seed", seeds)
        + _repeated("--where", where),
        "extremes": [*extremes, "--count", str(count)] if count > 1 else extremes,
        "incidents": ["--incidents"] * pick.incidents,
        "player": pick.player.options if pick.player else [],
        "metric": pick.metric.options,
        "keys": _repeated("--keys", selection.keys or ()),
        "exclude": _repeated("--exclude", selection.exclude or ()),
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


def _spans(wanted: int | range | str) -> list[str]:
    if not isinstance(wanted, range):
        return [str(wanted)]
    if wanted.step == 1:
        return [f"{wanted.start}-{wanted.stop - 1}"]
    return list(map(str, wanted))


def _repeated(flag: str, values: Iterable[str]) -> list[str]:
    return [word for value in values for word in (flag, value)]
