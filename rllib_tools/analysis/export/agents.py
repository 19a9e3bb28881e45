"""Takes one agent's side of each episode, since a dataset is of one agent."""

from collections.abc import Iterator

from rllib_tools.analysis.query.picking import Episodes
from rllib_tools.episodes.episode import Episode, whole_field
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.support.arguments import listing


def agent_views(episodes: Episodes, entries: list[Entry], agent: str | None) -> Iterator[Episode]:
    """Yields each episode that has a step, as that agent played it.

    It raises at one that lacks observations, actions or rewards.
    """
    for episode in episodes.load(entries, "Writing"):
        if episode.agents is not None:
            if agent is None:
                raise ValueError(
                    f"A dataset is of one agent. Add --agent with one of {listing(episode.agents)}."
                )
            ids = [each for each in episode.agents if str(each) == agent]
            if not ids:
                continue
            episode = episode.agent(ids[0])
        if episode.length:
            for field in ("observations", "actions", "rewards"):
                whole_field(episode, field)
            yield episode
