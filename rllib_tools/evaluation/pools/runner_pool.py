"""Hands an evaluation's episodes to runners, and again when a runner or its env fails."""

from collections import Counter, deque
from collections.abc import Iterator

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

from rllib_tools.capture.listener import Assignment
from rllib_tools.compat.types import Result, Runner
from rllib_tools.evaluation.policy.policy_state import PolicyState
from rllib_tools.evaluation.pools import on_runner
from rllib_tools.evaluation.pools.batch import EvaluationSpec, PlayedEpisodes
from rllib_tools.support.log import logger

MAX_ATTEMPTS = 3


class RunnerPool:
    def __init__(self, spec: EvaluationSpec) -> None:
        self.problem: str | None = None  # why an episode was last not finished
        self.refusal: str | None = None  # why the policy cannot be played at all
        self._spec = spec
        self._attempts: Counter[int] = Counter()
        self._replays: deque[Assignment] = deque()

    def play(self, assignments: list[Assignment]) -> Iterator[PlayedEpisodes]:
        """Yields batches until each assignment has been played once or given up."""
        raise NotImplementedError

    def finish(self) -> list[Result]:
        raise NotImplementedError

    def _next(self, own: deque[Assignment], size: int) -> list[Assignment]:
        """Takes the next batch off a runner's share, or else an episode that is to be replayed."""
        if own:
            return [own.popleft() for _ in range(min(size, len(own)))]
        # A replay goes alone, so that one bad episode cannot take others down again.
        return [self._replays.popleft()] if self._replays else []

    def _settle(
        self, sent: list[Assignment], batch: PlayedEpisodes, own: deque[Assignment]
    ) -> None:
        """Queues again what a batch did not finish, unless it has had all its attempts."""
        done = {played.summary.index for played in batch.played}
        # A batch that got nowhere counts as an attempt for all, or it could go on for ever.
        unstarted = batch.unstarted if len(batch.unstarted) < len(sent) else []
        own.extendleft(reversed(unstarted))
        failed = [each for each in sent if each.index not in done and each not in unstarted]
        if failed:
            indices = [assignment.index for assignment in failed]
            seeds = [each.seed for each in failed if each.seed is not None] or "none"
            logger.warning(
                "Evaluation episodes %s, with seeds %s, were not finished: %s",
                indices,
                seeds,
                batch.problem,
            )
            self.problem = batch.problem
            self._attempts.update(indices)
            self._replays.extend(
                each for each in failed if self._attempts[each.index] < MAX_ATTEMPTS
            )


class LocalPool(RunnerPool):
    def __init__(self, runner: Runner, spec: EvaluationSpec, policy: PolicyState) -> None:
        super().__init__(spec)
        self._runner = runner
        self._ready = on_runner.prepare(runner, spec, policy)
        self.refusal = self._ready.refusal

    def play(self, assignments: list[Assignment]) -> Iterator[PlayedEpisodes]:
        own = deque(assignments)
        while own or self._replays:
            sent = self._next(own, self._ready.max_batch)
            batch = on_runner.play(self._runner, self._spec, sent)
            self._settle(sent, batch, own)
            yield batch

    def finish(self) -> list[Result]:
        return [on_runner.finish(self._runner)]


def build_runner(config: AlgorithmConfig) -> Runner:
    default = MultiAgentEnvRunner if config.is_multi_agent else SingleAgentEnvRunner
    runner: Runner = (config.env_runner_cls or default)(
        config=config, worker_index=0, num_workers=0
    )
    return runner
