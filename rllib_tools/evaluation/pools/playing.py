"""Plays one whole evaluation on a pool of runners."""

import math
import secrets
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from rllib_tools.capture.assignment import Assignment
from rllib_tools.capture.messages import Message
from rllib_tools.compat.types import Result
from rllib_tools.episodes.codec.values import Encoder
from rllib_tools.episodes.episode import Episode, timestamp, with_fields
from rllib_tools.evaluation.metrics import agent_steps
from rllib_tools.evaluation.options import EvaluationOptions
from rllib_tools.evaluation.pools.runner_pool import RunnerPool
from rllib_tools.evaluation.pools.starts import Start
from rllib_tools.output.episode_files import Spool
from rllib_tools.support.log import WarnOnce


@dataclass
class PlayedEvaluation:
    """What came of an evaluation.

    Attributes:
        episodes: Summaries, by index. The steps of those to be written are in `spool`.
        starts: By seed.
        logged: What each runner logged: timers, and the metrics of users' callbacks.
        envs: Pickles of the envs that are to be kept, by digest.
        problem: Why an episode was last not finished.
    """

    episodes: list[Episode] = field(default_factory=list)
    spool: Spool = field(default_factory=Spool)
    starts: dict[int, Start] = field(default_factory=dict)
    logged: list[Result] = field(default_factory=list)
    envs: dict[str, bytes] = field(default_factory=dict)
    num_missing: int = 0
    problem: str = ""

    def summaries_to_write(self, **shared: object) -> list[Episode]:
        """Those whose steps are held, with the fields that all of one evaluation share."""
        held = [episode for episode in self.episodes if episode.index in self.spool]
        shared.update(
            num_played=len(self.episodes),
            num_missing=self.num_missing,
            num_written=len(held),
            written_at=timestamp(),
        )
        return [with_fields(episode, **shared) for episode in held]

    def warn(self, warn: WarnOnce, max_steps: int) -> None:
        encoder = Encoder()
        encoder.encode(self.episodes[0].env_config if self.episodes else None, "env_config")
        warn.each(encoder.warnings())
        if any(episode.ending == "cut" for episode in self.episodes):
            warn(
                "cut",
                f"An evaluation episode was cut at max_steps={max_steps}. Give the env a time "
                "limit, or raise max_steps.",
            )


def play_evaluation(
    pool: RunnerPool,
    config: AlgorithmConfig,
    options: EvaluationOptions,
    receive: Callable[[Message], None],
    progress: Callable[[int], None] | None = None,
) -> PlayedEvaluation:
    outcome = PlayedEvaluation()
    num_planned = 0
    for assignments in _rounds(config, options, outcome.episodes):
        num_planned += len(assignments)
        for batch in pool.play(assignments):
            for message in batch.messages:
                receive(message)
            for played in batch.played:
                outcome.episodes.append(played.summary)
                if played.summary.seed is not None:
                    outcome.starts[played.summary.seed] = played.start
                if played.steps is not None:
                    outcome.spool.add(played.summary.index or 0, played.steps)
            outcome.envs |= batch.envs
            if progress is not None:
                progress(len(outcome.episodes))
    outcome.episodes.sort(key=lambda episode: episode.index or 0)
    outcome.logged = pool.finish()
    outcome.num_missing = num_planned - len(outcome.episodes)
    outcome.problem = pool.problem or "no runner was left"
    return outcome


def _rounds(
    config: AlgorithmConfig, options: EvaluationOptions, played: list[Episode]
) -> Iterator[list[Assignment]]:
    """Yields the episodes to play. With the timesteps unit that depends on those so far."""
    first = secrets.randbelow(2**30) + 2**21 if options.seed == "fresh" else options.seed

    def assignments(start: int, count: int) -> list[Assignment]:
        return [
            Assignment(i, None if first is None else int(first) + i, options.max_steps)
            for i in range(start, start + count)
        ]

    if config.evaluation_duration_unit == "episodes":
        yield assignments(0, config.evaluation_duration)
        return
    by_agent = config.count_steps_by == "agent_steps"
    start, count = 0, 1
    while count > 0:
        yield assignments(start, count)
        start += count
        if len(played) < start:
            return
        steps = sum(agent_steps(e) if by_agent else e.length for e in played)
        # At most twice as many as so far: a few short episodes are a poor guide.
        count = min(start, math.ceil((config.evaluation_duration - steps) * start / max(1, steps)))
