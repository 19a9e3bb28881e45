"""The starts that `evaluate` plays in place of its usual seeds: a list, or some episodes' own."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from rllib_tools.analysis.query.commands import parse_seeds
from rllib_tools.analysis.query.picking import Episodes
from rllib_tools.capture.listener import Assignment
from rllib_tools.episodes.codec.fingerprint import fingerprint
from rllib_tools.episodes.codec.record import Parts
from rllib_tools.episodes.episode import (
    Episode,
    num_dropped,
    without_scaled_observations,
    without_steps,
)
from rllib_tools.episodes.errors import EpisodeFileError, OnlyIncidentsError
from rllib_tools.episodes.generators import RngState
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.episodes.snapshot import snapshot
from rllib_tools.support import arguments
from rllib_tools.support.log import logger
from rllib_tools.support.paths import Readable, describe


@dataclass(frozen=True)
class RecordedStart:
    """How to begin one episode: by its seed, or else by the state of the env's generator."""

    seed: int | None
    rng_state: RngState | None = None
    observation: object = None  # with `info`, what the reset gave, as far as the record has it
    info: object = None
    summary: Episode | None = None  # it says on which env the episode was played
    entry: Entry | None = None  # where its steps are, if it is from a file of starts

    @classmethod
    def of(cls, episode: Episode) -> "RecordedStart | None":
        """An episode's start, or None if it has neither a seed nor a generator."""
        if episode.seed is None and not episode.rng_state:
            return None
        rng_state = episode.rng_state if episode.seed is None else None
        observation = _first(without_scaled_observations(episode), "observations")
        info = _first(episode, "infos")
        return cls(episode.seed, rng_state, observation, info, without_steps(episode))

    @property
    def env_digest(self) -> str | None:
        return self.summary.env_digest if self.summary else None

    def assignment(self, index: int, max_steps: int) -> Assignment:
        return Assignment(index, self.seed, max_steps, self.rng_state, self.observation, self.info)


@dataclass(frozen=True)
class Starts:
    """The starts that a user has chosen, each once, and the episodes that they are from, if any."""

    each: Sequence[RecordedStart]
    source: Episodes | None = None

    @property
    def entries(self) -> Sequence[Entry]:
        """All episodes of the source. Empty for a list of seeds."""
        return self.source.stored if self.source else ()


def choose_starts(
    seeds: str | Iterable[int] | None, starts: "Readable | None", *, names_a_number: bool
) -> Starts | None:
    """Reads `--seeds` and `--starts`, neither of which goes with a number of episodes."""
    if names_a_number and (seeds is not None or starts is not None):
        raise ValueError("Each of --seeds or --starts is played once. Leave out --episodes.")
    if seeds is not None and starts is not None:
        raise ValueError("Give --seeds or --starts, not both.")
    if starts is not None:
        return _read_starts(starts)
    if seeds is None:
        return None
    if not isinstance(seeds, Iterable):
        raise TypeError(f"seeds must be a list such as [3, 17], not {seeds!r}.")
    given = parse_seeds(seeds) if isinstance(seeds, str) else seeds
    numbers = [arguments.whole_number("each of seeds", seed, least=0) for seed in given]
    if not numbers:
        raise ValueError("seeds is empty. Give at least one.")
    return Starts([RecordedStart(seed) for seed in dict.fromkeys(numbers)])


def _first(episode: Episode, field: str) -> object:
    steps = getattr(episode, field)
    if steps is None or num_dropped(episode, field):
        return None
    return snapshot(steps[0])  # a copy frees the later ones


def _read_starts(path: Readable) -> Starts:
    try:  # strictly: a test suite that has lost a line must not pass on the rest
        try:
            episodes = Episodes(path, strict=True)
        except OnlyIncidentsError:
            episodes = Episodes(path, strict=True, incidents=True)
        episodes.catalog.check_whole(episodes.stored)
    except EpisodeFileError as error:
        raise EpisodeFileError(
            f"{error} --starts takes a whole file of episodes, as `rllib-tools export --to jsonl` "
            "writes. Give plain seeds as --seeds 3,17,40-49."
        ) from error
    starts: dict[object, RecordedStart] = {}
    num_unusable = 0
    parts = Parts(("observations", "infos"))
    for entry, episode in episodes.loader.load(episodes.stored, "Reading starts", parts):
        start = RecordedStart.of(episode)
        if start is None:
            num_unusable += 1
        else:
            key = (start.seed, fingerprint(start.rng_state), start.env_digest)
            starts.setdefault(key, replace(start, entry=entry))
    cause = (
        "neither a seed nor the state of a generator. Record with RecordEvaluation(seed=...) other "
        "than None, or with RecordIncidents, on an env that is not natively vectorised."
    )
    if not starts:
        raise ValueError(f"{describe(path)} has no usable start: its episodes have {cause}")
    if num_unusable:
        logger.warning("%d episodes are not played, since they have %s", num_unusable, cause)
    return Starts(list(starts.values()), episodes)
