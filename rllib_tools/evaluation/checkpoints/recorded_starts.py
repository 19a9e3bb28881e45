"""The starts that `evaluate` plays in place of its usual seeds: a list, or some episodes' own."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rllib_tools.analysis.query.picking import Episodes
from rllib_tools.analysis.query.seeds import parse_seeds
from rllib_tools.capture.assignment import Assignment
from rllib_tools.episodes.codec.fingerprint import fingerprint
from rllib_tools.episodes.codec.record import Parts
from rllib_tools.episodes.episode import Episode, num_dropped
from rllib_tools.episodes.errors import OnlyIncidentsError
from rllib_tools.episodes.generators import RngState
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.episodes.snapshot import snapshot
from rllib_tools.support import checks
from rllib_tools.support.log import logger
from rllib_tools.support.paths import Readable, describe


@dataclass(frozen=True)
class RecordedStart:
    """How to begin one episode: by its seed, or else by the state of the env's generator.

    Attributes:
        observation: The first one that the record has, if it has one.
    """

    seed: int | None
    rng_state: RngState | None = None
    observation: object = None

    @classmethod
    def of(cls, episode: Episode) -> "RecordedStart | None":
        """An episode's start, or None if it has neither a seed nor a generator."""
        observation = None
        if episode.observations is not None and not num_dropped(episode, "observations"):
            observation = snapshot(episode.observations[0])  # a copy frees the later ones
        if episode.seed is not None:
            return cls(episode.seed, None, observation)
        return cls(None, episode.rng_state, observation) if episode.rng_state else None

    def assignment(self, index: int, max_steps: int) -> Assignment:
        """What a runner gets, to play an episode from this start."""
        return Assignment(index, self.seed, max_steps, self.rng_state, self.observation)


@dataclass(frozen=True)
class Starts:
    """The starts of one evaluation, each once, and the episodes that they are from, if any."""

    each: Sequence[RecordedStart]
    entries: Sequence[Entry] = ()


def choose_starts(
    seeds: str | Iterable[int] | None, starts: "Readable | None", *, names_a_number: bool
) -> Starts | None:
    """Reads the options `--seeds` and `--starts`. None if neither is given.

    Args:
        names_a_number: Whether the user has also given a number of episodes.
    """
    if names_a_number and (seeds is not None or starts is not None):
        raise ValueError("Each of --seeds or --starts is played once. Leave out --episodes.")
    if seeds is not None and starts is not None:
        raise ValueError("Give --seeds or --starts, not both.")
    if starts is not None:
        return _read_starts(starts)
    if seeds is None:
        return None
    numbers = parse_seeds(seeds) if isinstance(seeds, str) else _check_seeds(seeds)
    return Starts([RecordedStart(seed) for seed in dict.fromkeys(numbers)])


def _check_seeds(seeds: Iterable[int]) -> list[int]:
    if not isinstance(seeds, Iterable):
        raise TypeError(f"seeds must be a list such as [3, 17], not {seeds!r}.")
    checked = [checks.whole_number("each of seeds", seed, least=0) for seed in seeds]
    if not checked:
        raise ValueError("seeds is empty. Give at least one.")
    return checked


def _read_starts(path: Readable) -> Starts:
    # Strictly: a test suite that has lost a line must not pass on the rest.
    try:
        episodes = Episodes(path, strict=True)
    except OnlyIncidentsError:
        episodes = Episodes(path, strict=True, incidents=True)
    episodes.check_whole(episodes.stored)
    starts: dict[object, RecordedStart] = {}
    num_unusable = 0
    for episode in episodes.load(episodes.stored, "Reading starts", Parts(("observations",))):
        start = RecordedStart.of(episode)
        if start is None:
            num_unusable += 1
        else:
            starts.setdefault((start.seed, fingerprint(start.rng_state)), start)
    cause = (
        "a seed nor the state of a generator. Record with RecordEvaluation(seed=...) other than "
        "None, or with RecordIncidents, on an env that is not natively vectorised."
    )
    if not starts:
        raise ValueError(f"{describe(path)} has no usable start: its episodes have neither {cause}")
    if num_unusable:
        logger.warning(
            "%d episodes are not played, since they have neither %s", num_unusable, cause
        )
    return Starts(list(starts.values()), episodes.stored)


def start_notes(starts: Starts, other_starts: Sequence[Episode]) -> list[str]:
    """Says which episodes did not begin as their records did, and of how many that is not known."""
    notes = []
    if other_starts:
        names = [
            f"index {each.index}" if each.seed is None else f"seed {each.seed}"
            for each in other_starts
        ]
        notes.append(
            f"{len(names)} of {len(starts.each)} had another start, since the first observation is "
            f"not the recorded one: {checks.listing(names, 6)}. The env or its config may differ."
        )
    num_unknown = sum(start.observation is None for start in starts.each)
    if starts.entries and num_unknown:
        notes.append(f"{num_unknown} starts are not confirmed, as their records lack observations.")
    return notes
