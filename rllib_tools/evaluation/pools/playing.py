"""Plays one whole evaluation on a pool of runners."""

import math
import secrets
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from rllib_tools.capture.listener import Assignment
from rllib_tools.capture.messages import Message
from rllib_tools.compat.types import Result
from rllib_tools.episodes import copies
from rllib_tools.episodes.codec.values import Encoder
from rllib_tools.episodes.episode import Episode, timestamp
from rllib_tools.evaluation.metrics import agent_steps, distinct
from rllib_tools.evaluation.options import EvaluationOptions
from rllib_tools.evaluation.pools.batch import ResetPart
from rllib_tools.evaluation.pools.runner_pool import RunnerPool
from rllib_tools.output.episode_files import Spool, Stamp
from rllib_tools.support.log import WarnOnce, logger

_CAUSES = (
    "Likely the env keeps state between episodes, a wrapper keeps running statistics, or the env "
    "draws on something other than the seed. For the first two, RecordEvaluation(fresh_envs=True) "
    "gives each episode a newly built env."
)
_CAUSE_ON_A_NEW_ENV = (
    "Its env was newly built, so it draws on something other than the seed: a global generator, "
    "the clock, or state that all its instances share."
)


@dataclass
class PlayedEvaluation:
    """The episodes of one evaluation, and all else that its runners sent."""

    episodes: list[Episode] = field(default_factory=list)  # summaries, by index
    spool: Spool = field(default_factory=Spool)  # the steps of those to be written
    starts: dict[tuple[int, str], Episode] = field(default_factory=dict)  # by seed and env version
    # The episodes whose reset gave another observation, or info, than expected.
    differing_in: dict[ResetPart, list[Episode]] = field(default_factory=lambda: defaultdict(list))
    logged: list[Result] = field(default_factory=list)  # each runner's timers and users' metrics
    envs: dict[str, bytes] = field(default_factory=dict)  # pickles to keep, by digest
    num_missing: int = 0
    problem: str = ""  # the latest reason why an episode was not finished

    def summaries_to_write(self, stamp: Stamp, **shared: object) -> list[Episode]:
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

    def warn(self, warn: WarnOnce, if_cut: str) -> None:
        if self.episodes:
            encoder = Encoder()
            encoder.encode(self.episodes[0].env_config, "env_config")
            warn.each(encoder.warnings())
        if any(episode.ending == "cut" for episode in self.episodes):
            warn("cut", if_cut)
        num_copies = len(self.episodes) - len(distinct(self.episodes))
        if num_copies:
            warn(
                "copies",
                f"The evaluation's envs met the same episodes in the same order, so {num_copies} "
                f"of {len(self.episodes)} are copies, which count once. {copies.ADVICE}",
            )

    def compare_starts(
        self, before: dict[tuple[int, str], Episode], warn: WarnOnce, *, fresh_envs: bool
    ) -> None:
        """Warns if a seed starts otherwise than it did in the `starts` of the last evaluation."""
        for key in sorted(before.keys() & self.starts.keys()):
            old, new = before[key], self.starts[key]
            if old.start_digest != new.start_digest:
                cause = _CAUSE_ON_A_NEW_ENV if fresh_envs else _CAUSES
                warn(
                    "another start",
                    f"Seed {new.seed} gave another first observation than in the last evaluation, "
                    f"so evaluations do not meet the same starts. {cause}",
                )
            for agent, own in (new.agents or {}).items():
                module, earlier = own["module"], (old.agents or {}).get(agent, own)["module"]
                if earlier != module:
                    warn(
                        "other modules",
                        f"With seed {new.seed}, agent {agent!r} is played by {module!r}, and was "
                        f"by {earlier!r} in the last evaluation, so the two are of other matches. "
                        "Likely policy_mapping_fn draws lots, goes by the episode's id, or was "
                        "replaced for self-play. To keep the matches, give evaluation_config a "
                        "policy_mapping_fn of its own.",
                    )


def why_cut(max_steps: object) -> str:
    return (
        f"An evaluation episode was cut at max_steps={max_steps}. Give the env a time limit, or "
        "raise max_steps."
    )


def play_evaluation(
    pool: RunnerPool,
    config: AlgorithmConfig,
    options: EvaluationOptions,
    receive: Callable[[Message], None],
    progress: Callable[[int], None] | None = None,
    given: list[Assignment] | None = None,
) -> PlayedEvaluation:
    """Plays as many episodes as the config asks for.

    `receive` gets each message that a runner's callbacks sent, and `progress` the number of
    episodes so far. Any `given` episodes are played in place of those that the config asks for.
    """
    played = PlayedEvaluation()
    num_planned = 0
    rounds = _rounds(config, options, played.episodes) if given is None else [given]
    for assignments in rounds:
        num_planned += len(assignments)
        for batch in () if pool.refusal else pool.play(assignments):
            for message in batch.messages:
                receive(message)
            for episode in batch.played:
                played.episodes.append(episode.summary)
                if episode.summary.seed is not None:
                    played.starts[episode.summary.seed, episode.env_version] = episode.summary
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
    played.problem = pool.refusal or pool.problem or "no runner was left"
    return played


def _rounds(
    config: AlgorithmConfig, options: EvaluationOptions, played: list[Episode]
) -> Iterator[list[Assignment]]:
    """Yields the episodes to play. With the timesteps unit that depends on those so far."""
    first_seed = options.seed
    if first_seed == "fresh":
        first_seed = secrets.randbelow(2**30) + 2**21

    def assignments(start: int, count: int) -> list[Assignment]:
        base, limit = None if first_seed is None else int(first_seed), int(options.max_steps)
        indices = range(start, start + count)
        return [Assignment(i, None if base is None else base + i, limit) for i in indices]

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
