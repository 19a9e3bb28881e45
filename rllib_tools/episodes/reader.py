"""`read_episodes`."""

import numbers
import warnings
from collections.abc import Collection, Iterable, Iterator

from rllib_tools.checks import listing
from rllib_tools.episodes.catalog import Catalog, Entry
from rllib_tools.episodes.episode import Episode
from rllib_tools.episodes.errors import EpisodeFileWarning
from rllib_tools.paths import PathLike


def read_episodes(
    path: PathLike,
    *,
    iteration: int | Iterable[int] | None = None,
    trial: str | Iterable[str] | None = None,
    strict: bool = False,
) -> Iterator[Episode]:
    """Streams recorded episodes in order of trial, iteration and index.

    Args:
        path: An episode file, a run folder or an experiment folder; local or a URI.
        iteration: Reads only this iteration, or these (a list or a range).
        trial: Reads only this trial, or these. A trial goes by its id, by the name of its
            folder, or by its `run_id`.
        strict: Raises where a damaged line or a part of an evaluation would give a warning.

    Raises:
        EpisodeFileError: If the path holds no episodes, or with `strict`, at any damage.
    """
    iterations = _several("iteration", iteration, numbers.Integral, "5, [5, 10] or range(100)")
    trials = _several("trial", trial, str, "'a1b2c_00000'")
    catalog = Catalog(path, strict=strict)
    entries = [
        entry
        for entry in catalog.entries
        if (iterations is None or (entry.iteration is not None and entry.iteration in iterations))
        and (trials is None or any(is_trial(entry, str(name)) for name in trials))
    ]
    if not entries:
        message = f"No episode in {path} passes the filter. {contents(catalog.entries)}"
        warnings.warn(message, EpisodeFileWarning, stacklevel=2)
    catalog.check_whole(entries)
    return catalog.load(entries)


def is_trial(entry: Entry, name: str) -> bool:
    # Tune names a trial's folder <algorithm>_<env>_<trial id>_<parameters>_<time>.
    return name in (entry.trial, entry.run_id) or f"_{entry.trial}_" in f"{name}_"


def contents(entries: list[Entry]) -> str:
    """Says what there is to pick from."""
    trials = dict.fromkeys(entry.trial for entry in entries)
    iterations = sorted({entry.iteration for entry in entries if entry.iteration is not None})
    return f"Trials: {listing(trials)}. Iterations: {listing(iterations)}."


def _several(option: str, value: object, kind: type, example: str) -> Collection[object] | None:
    if value is None or (isinstance(value, range) and kind is not str):
        return value
    items = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not all(isinstance(item, kind) for item in items):
        raise TypeError(f"{option} must be like {example}, not {value!r}.")
    return set(items)
