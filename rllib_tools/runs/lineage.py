"""Works out which stint continues which, and so what is one run."""

import functools
from collections import Counter
from collections.abc import Callable

from rllib_tools.runs.iterations import Iterations
from rllib_tools.runs.stint import Resumed, Stint

Read = Callable[[Stint], Iterations]


def chains(stints: list[Stint]) -> list[tuple[list[Stint], list[Stint]]]:
    """For each run, its own stints in order, and the stints of other runs that it branched from.

    A stint joins the one that it continues, unless that has another continuation, or has itself
    trained on meanwhile.
    """
    trained = [each for each in stints if each.key.label is None]
    read: Read = functools.lru_cache(maxsize=8)(lambda stint: stint.read().iterations)
    parents = {}
    for child in trained if trained[1:] else ():
        if child.resumed and (parent := _parent_of(child, child.resumed, trained, read)):
            parents[child] = parent
    num_children = Counter(parents.values())
    joined = {
        child
        for child, parent in parents.items()
        if num_children[parent] == 1 and _ended_before(parent, child, read)
    }
    continued = {parents[child] for child in joined}
    found = []
    for last in stints:
        if last not in continued:
            line = [last]
            while line[0] in parents:
                line.insert(0, parents[line[0]])
            first = max(at for at, each in enumerate(line) if each not in joined)
            found.append((line[first:], line[:first]))
    return found


def _parent_of(child: Stint, resumed: Resumed, stints: list[Stint], read: Read) -> Stint | None:
    """Our record names it. Other files do not, so there it takes some evidence."""
    # A parent started from an earlier iteration, which also rules out a circle.
    earlier = [s for s in stints if (s.resumed.iteration if s.resumed else 0) < resumed.iteration]
    if resumed.run_id is not None:
        return next((each for each in earlier if each.key.run_id == resumed.run_id), None)
    ours, started = child.parameters_at(None), child.times(read(child))[:1]
    candidates = []
    for stint in earlier:
        theirs, iterations = stint.parameters_at(None), read(stint)
        at_checkpoint = iterations.until(resumed.iteration)
        saved = stint.times(at_checkpoint)[-1:]
        lacks_it = len(iterations) and resumed.iteration not in at_checkpoint.numbers
        is_later = saved and started and saved > started
        if lacks_it or is_later or any(ours.get(n) != theirs.get(n) for n in ("env", "seed")):
            continue
        # RLlib goes on counting episodes from the checkpoint's number.
        counts_on = resumed.num_episodes in at_checkpoint["rllib/count_lifetime"][-1:]
        shares_folder = bool(stint.folder.path) and stint.folder.path == child.folder.path
        is_alike = shares_folder or (bool(ours) and repr(ours) == repr(theirs))
        if counts_on or is_alike:
            candidates.append(((counts_on, is_alike, saved), stint))
    if not candidates:
        return None
    (_, is_alike, _), best = max(candidates, key=lambda each: each[0])
    return best if is_alike or sum(fit[0] for fit, _ in candidates) == 1 else None


def _ended_before(parent: Stint, child: Stint, read: Read) -> bool:
    ends, starts = parent.times(read(parent)), child.times(read(child))
    return not ends or not starts or ends[-1] <= starts[0]
