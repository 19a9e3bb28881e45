import warnings
from collections.abc import Iterator

from rllib_tools.analysis.query.picking import (
    Episodes,
    Iterations,
    NoMatchError,
    Query,
    Scope,
    Trials,
)
from rllib_tools.episodes.episode import Episode
from rllib_tools.episodes.errors import EpisodeFileWarning
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.support.paths import Readable


def read_episodes(
    path: Readable,
    *,
    iteration: Iterations = None,
    trial: Trials = None,
    where: str | None = None,
    strict: bool = False,
    incidents: bool = False,
) -> Iterator[Episode]:
    """Yields the recorded episodes under a path, in order of trial, iteration and index.

    If an iteration was evaluated twice, as after a restore, it yields both evaluations.

    Args:
        path: An episode file, a run folder or an experiment folder, local or a URI; or a result
            of Tune.
        iteration: A number, a list, a range, "first" or "last".
        trial: A trial's id, folder name or `run_id`, a glob of those, or values such as
            "lr=0.001"; or a list.
        where: A condition, such as "info/collision > 0".
        strict: Raises, instead of warning, at a damaged line or an incomplete evaluation.
        incidents: Gives the episodes that `RecordIncidents` has kept, in place of all others.

    Raises:
        EpisodeFileError: If the path holds no episodes, or with `strict`, at any damage.
    """
    query = Query.of(iteration, trial, where)
    episodes = Episodes(path, strict=strict, incidents=incidents)
    try:
        entries = episodes.pick(query, Scope.STORED)
    except NoMatchError as error:
        warnings.warn(str(error), EpisodeFileWarning, stacklevel=2)
        entries = []
    return episodes.load(sorted(entries, key=Entry.order))
