"""The commands that lead a user from a finding to its episode."""

import shlex

from rllib_tools.analysis.query.picking import Episodes
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.support.paths import describe


def command_for(verb: str, episodes: Episodes, entry: Entry, *more: str) -> str:
    """A command that opens this episode, with its id shortened if that is still unique."""
    options = options_for(episodes, entry)
    own = entry.episode_id
    if own is not None:
        alike = sum((other.episode_id or "").startswith(own[:8]) for other in episodes.stored)
        options[-1] = own[:8] if alike == 1 else own
    return shlex.join(["rllib-tools", verb, describe(episodes.path), *options, *more])


def options_for(episodes: Episodes, entry: Entry) -> list[str]:
    incidents = ["--incidents"] if episodes.incidents else []
    if entry.episode_id is not None:
        return [*incidents, "--id", entry.episode_id]
    options = [*incidents, "--trial", episodes.trial_of(entry)]
    for flag, value in (("--iteration", entry.iteration), ("--seed", entry.seed)):
        if value is not None:
            options += [flag, str(value)]
    return options
