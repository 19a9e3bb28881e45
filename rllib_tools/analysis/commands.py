"""The commands that lead a user from a finding to its episode."""

import shlex

from rllib_tools.analysis.query import Episodes
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.support.paths import describe


def command_for(verb: str, episodes: Episodes, entry: Entry, *more: str) -> str:
    if (own := entry.episode_id) is None:
        picks = {"--iteration": entry.iteration, "--seed": entry.seed}
        given = [str(part) for pick in picks.items() if pick[1] is not None for part in pick]
        which = ["--trial", episodes.trial_of(entry), *given]
    else:
        alike = sum((other.episode_id or "").startswith(own[:8]) for other in episodes.stored)
        which = ["--id", own[:8] if alike == 1 else own]
    incidents = ["--incidents"] * episodes.incidents
    return shlex.join(["rllib-tools", verb, describe(episodes.path), *incidents, *which, *more])
