"""Plays one whole evaluation on a pool of runners."""

import math
import secrets
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from rllib_tools.capture.assignment import Assignment
from rllib_tools.capture.messages import Message
from rllib_tools.compat.types import Result
from rllib_tools.episodes import copies
from rllib_tools.episodes.codec.values import Encoder
from rllib_tools.episodes.episode import Episode, timestamp
from rllib_tools.evaluation.metrics import agent_steps
from rllib_tools.evaluation.options import EvaluationOptions
from rllib_tools.evaluation.pools.batch import ResetPart
from rllib_tools.evaluation.pools.runner_pool import RunnerPool
from rllib_tools.evaluation.pools.starts import Start
from rllib_tools.output.episode_files import Spool, Stamp
from rllib_tools.support.log import WarnOnce, logger

# Fewer episodes than this are often all alike by chance.
_MIN_ALIKE = 10


@dataclass
class PlayedEvaluation:
    """The episodes of one evaluation, and all else that its runners sent.

    Attributes:
        episodes: Summaries, by index. The steps of those to be written are in `spool`.
        starts: By seed.
        differing_in: The episodes whose reset gave another observation, or info, than expected.
        logged: What each runner logged: timers, and the metrics of users' callbacks.
        envs: Pickles of the envs that are to be kept, by digest.
        problem: Why an episode was last not finished.
    """

    episodes: list[Episode] = field(default_factory=list)
    spool: Spool = field(default_factory=Spool)
    starts: dict[int, Start] = field(default_factory=dict)
    differing_in: dict[ResetPart, list[Episode]] = field(default_factory=lambda: defaultdict(list))
    logged: list[Result] = field(default_factory=list)
    envs: dict[str, bytes] = field(default_factory=dict)
    num_missing: int = 0
    problem: str = ""

    def summaries_to_write(self, stamp: Stamp, **shared: object) -> list[Episode]:
        """The episodes whose steps are held, with the fields that all of one evaluation share."""
        held = [episode for episode in self.episodes if episode.index in self.spool]
        shared.update(
            num_played=len(self.episodes),
            num_missing=self.num_missing,
            num_written=len(held),
            written_at=timestamp(),
        )
        return [stamp.on(episode, **shared) for episode in held]

    def report_lost(self, write_below: float) -> int:
        """Logs and returns how many episodes were to be written, and whose steps are not held."""
        due = [episode.index for episode in self.episodes if (episode.index or 0) < write_below]
        num_lost = sum(index not in self.spool for index in due)
        if num_lost:
            logger.error("%d evaluation episodes are too large to hold or write.", num_lost)
        return num_lost

    def warn(self, warn: WarnOnce, options: EvaluationOptions) -> None:
        """Warns of an env_config that cannot be stored whole, and of cut or copied episodes."""
        if self.episodes:
            encoder = Encoder()
            encoder.encode(self.episodes[0].env_config, "env_config")
            warn.each(encoder.warnings())
        if any(episode.ending == "cut" for episode in self.episodes):
            warn(
                "cut",
                f"An evaluation episode was cut at max_steps={options.max_steps}. Give the env a "
                "time limit, or raise max_steps.",
            )
        self._warn_of_copies(warn, fresh_envs=options.fresh_envs)

    def _warn_of_copies(self, warn: WarnOnce, *, fresh_envs: bool) -> None:
        distinct = {(copies.outcome(each), self._first_observation(each)) for each in self.episodes}
        if fresh_envs and len(self.episodes) >= _MIN_ALIKE and len(distinct) == 1:
            warn(
                "copies",
                f"All {len(self.episodes)} episodes had the same start, length and return. If the "
                f"env is meant to vary, they are copies of one. {copies.ADVICE}",
            )
        num_alike = copies.num_envs_alike(self.episodes) or copies.num_envs_alike(
            self.episodes, self._first_observation
        )
        if num_alike:
            warn(
                "copies",
                f"{num_alike} envs met the same episodes in the same order, so an evaluation holds "
                f"copies, and its intervals are too narrow. {copies.ADVICE}",
            )

    def _first_observation(self, episode: Episode) -> Hashable:
        """Shows copies also where actions are sampled. It is kept only for seeded episodes."""
        return episode.index if episode.seed is None else self.starts[episode.seed].observation


def play_evaluation(
    pool: RunnerPool,
    config: AlgorithmConfig,
    options: EvaluationOptions,
    receive: Callable[[Message], None],
    progress: Callable[[int], None] | None = None,
    given: list[Assignment] | None = None,
) -> PlayedEvaluation:
    """Plays as many episodes as the config asks for.

    Args:
        receive: Gets each message that a runner's callbacks sent.
        progress: Gets the number of episodes so far.
        given: The episodes to play, in place of those.
    """
    played = PlayedEvaluation()
    num_planned = 0
    rounds = _rounds(config, options, played.episodes) if given is None else [given]
    for assignments in rounds:
        num_planned += len(assignments)
        for batch in pool.play(assignments):
            for message in batch.messages:
                receive(message)
            for episode in batch.played:
                played.episodes.append(episode.summary)
                if episode.summary.seed is not None:
                    played.starts[episode.summary.seed] = episode.start
                if episode.differs_in is not None:
                    played.differing_in[episode.differs_in].append(episode.summary)
                if episode.steps is not None:
                    played.spool.add(episode.summary.index or 0, episode.steps)
            played.envs |= batch.envs
            if progress is not None:
                progress(len(played.episodes))
    played.episodes.sort(key=lambda episode: episode.index or 0)
    played.logged = pool.finish()
    played.num_missing = num_planned - len(played.episodes)
    played.problem = pool.problem or "no runner was left"
    return played


def _rounds(
    config: AlgorithmConfig, options: EvaluationOptions, played: list[Episode]
) -> Iterator[list[Assignment]]:
    """Yields the episodes to play. With the timesteps unit that depends on those so far."""
    first_seed = options.seed
    if first_seed == "fresh":
        first_seed = secrets.randbelow(2**30) + 2**21

    def assignment(index: int) -> Assignment:
        seed = None if first_seed is None else int(first_seed) + index
        return Assignment(index, seed, options.max_steps)

    def assignments(start: int, count: int) -> list[Assignment]:
        return [assignment(index) for index in range(start, start + count)]

    if config.evaluation_duration_unit == "episodes":
        yield assignments(0, config.evaluation_duration)
        return
    start, count = 0, 1
    while count > 0:
        yield assignments(start, count)
        start += count
        if len(played) < start:
            return
        if config.count_steps_by == "agent_steps":
            steps = sum(map(agent_steps, played))
        else:
            steps = sum(episode.length for episode in played)
        needed = math.ceil((config.evaluation_duration - steps) * start / max(1, steps))
        # At most twice as many as so far: a few short episodes are a poor guide.
        count = min(start, needed)
