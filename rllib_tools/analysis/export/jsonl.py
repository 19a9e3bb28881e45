"""Episodes as one file of our own format, to keep as the starts of a test."""

from collections import Counter
from collections.abc import Iterator

from rllib_tools.analysis.query.picking import Episodes
from rllib_tools.episodes.codec import record
from rllib_tools.episodes.codec.values import Encoder
from rllib_tools.episodes.episode import with_fields
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.output.episode_files import SUFFIXES, compress
from rllib_tools.output.folder import Folder
from rllib_tools.output.user_files import open_output
from rllib_tools.support.arguments import listing


def check_output(output: str) -> None:
    if not output.endswith(tuple(SUFFIXES.values())):
        raise ValueError(f"-o must end in one of {listing(SUFFIXES.values())}, not {output!r}.")
    place = Folder.at(output)
    if place.parent.exists(place.name):
        raise ValueError(f"{output} exists, and episode files are never overwritten. Give another.")


def export_jsonl(episodes: Episodes, entries: list[Entry], output: str) -> None:
    """Writes the episodes whole. Their `num_written` becomes the number that this file has."""
    counts = Counter(entry.evaluation_id for entry in entries)

    def parts() -> Iterator[bytes]:
        for episode in episodes.load_each(entries, "Copying episodes"):
            if episode.evaluation_id is not None:
                episode = with_fields(episode, num_written=counts[episode.evaluation_id])
            yield from record.encode(episode, Encoder())

    compression = next(name for name, suffix in SUFFIXES.items() if output.endswith(suffix))
    with open_output(output) as file:
        file.writelines(compress(parts(), compression))
