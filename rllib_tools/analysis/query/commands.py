"""The commands that lead a user from a finding to its episode."""

import shlex

from rllib_tools.analysis.query.picking import Episodes
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.support.paths import describe


def command_for(verb: str, episodes: Episodes, entry: Entry, *more: str) -> str:
    options = options_for(episodes, entry)
    if (own := entry.episode_id) is not None:
        alike = sum((other.episode_id or "").startswith(own[:8]) for other in episodes.stored)
        options[-1] = own[:8] if alike == 1 else own
    return shlex.join(["rllib-tools", verb, describe(episodes.path), *options, *more])


def options_for(episodes: Episodes, entry: Entry) -> list[str]:
    """Those that pick this episode."""
    incidents = ["--incidents"] * episodes.incidents
    if entry.episode_id is not None:
        return [*incidents, "--id", entry.episode_id]
    picks = {"--iteration": entry.iteration, "--seed": entry.seed}
    given = [str(part) for pick in picks.items() if pick[1] is not None for part in pick]
    return [*incidents, "--trial", episodes.trial_of(entry), *given]
