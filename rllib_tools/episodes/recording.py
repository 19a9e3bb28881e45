"""One episode while it is being played."""

import sys
import time
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rllib_tools.episodes.episode import STEP_FIELDS, Episode, end_flags, ending_of, with_fields
from rllib_tools.episodes.snapshot import snapshot
from rllib_tools.episodes.stacking import as_float, stack, stack_rewards

# For one sub-env, outside RecordEvaluation, where `max_steps` is the bound.
MAX_STEPS = 100_000
MAX_BYTES = 2**30
_WEIGH_EVERY = 256
_BLANK = Episode(length=0)


class StepResult(NamedTuple):
    """What `env.step` returns. In a multi-agent env each is a dict by agent."""

    observation: Any
    reward: Any
    terminated: Any
    truncated: Any
    info: Any


@dataclass(frozen=True)
class CaptureSpec:
    """The step fields to copy from an episode. Rewards and the summary are always copied."""

    fields: frozenset[str] = frozenset()
    # Whether images and wide arrays are copied too. Without it an episode's step fields stay lists,
    # so it is not one to give to users.
    wide: bool = False
    steps: bool = False  # whether `Listener.on_step` is to be called


EVERYTHING = CaptureSpec(frozenset(STEP_FIELDS), wide=True)


class Recording:
    """Copies of a single-agent episode's steps so far."""

    def __init__(
        self, spec: CaptureSpec, seed: int | None, observation: Any, info: Any, capped: bool
    ) -> None:
        self.length = 0
        self.overflowed = False
        self._seed = None if seed is None else int(seed)
        self._wide = spec.wide
        self._started = time.perf_counter()
        self._return = 0.0
        self._terminated = self._truncated = False
        self._bytes = 0
        self._next_check = _WEIGH_EVERY if capped else -1
        fields = spec.fields
        self._observations = (
            [snapshot(observation, spec.wide)] if "observations" in fields else None
        )
        self._infos = [snapshot(info, spec.wide)] if "infos" in fields else None
        self._actions: list[object] | None = [] if "actions" in fields else None
        self._rewards: list[object] | None = []

    def act(self, action: Any) -> None:
        """Notes the action. Call it before the step: an env may change its action in place."""
        if self._actions is not None:
            self._actions.append(snapshot(action, self._wide))

    def add(self, result: StepResult) -> bool:
        self.length += 1
        if self._observations is not None:
            self._observations.append(snapshot(result.observation, self._wide))
        if self._infos is not None:
            self._infos.append(snapshot(result.info, self._wide))
        if self._rewards is not None:
            self._rewards.append(snapshot(result.reward))
        if self.length == self._next_check:
            self._enforce_cap()
        self._count(result)
        return self._terminated or self._truncated

    def _count(self, result: StepResult) -> None:
        self._return += as_float(result.reward)
        self._terminated, self._truncated = bool(result.terminated), bool(result.truncated)

    def _enforce_cap(self) -> None:
        columns = (self._observations, self._actions, self._rewards, self._infos)
        self._bytes += _WEIGH_EVERY * sum(weight(column[-1]) for column in columns if column)
        self._next_check = min(self.length + _WEIGH_EVERY, MAX_STEPS + 1)
        if self.length > MAX_STEPS or self._bytes > MAX_BYTES:
            self._observations = self._actions = self._rewards = self._infos = None
            self.overflowed = True
            self._next_check = -1

    def cut(self, result: StepResult) -> StepResult:
        """The step's result as RLlib must see it to end the episode here."""
        return result._replace(truncated=True)

    def close(self, result: StepResult) -> StepResult:
        """The last step's result as the vector env must see it to reset the sub-env."""
        return result

    def finish(self) -> Episode:
        observations, actions, rewards, infos = self._columns()
        if self._wide:  # otherwise only series are made of the steps, and lists do for that
            observations, actions = stack(observations), stack(actions)
            rewards = stack_rewards(rewards)
        return with_fields(
            _BLANK,
            seed=self._seed,
            length=self.length,
            duration_s=time.perf_counter() - self._started,
            episode_return=self._return,
            terminated=self._terminated,
            truncated=self._truncated,
            ending=ending_of(self._terminated, self._truncated),
            observations=observations,
            actions=actions,
            rewards=rewards,
            infos=infos,
        )

    def _columns(self) -> tuple[Any, Any, Any, Any]:
        return self._observations, self._actions, self._rewards, self._infos


class MultiAgentRecording(Recording):
    def __init__(
        self, spec: CaptureSpec, seed: int | None, observation: Any, info: Any, capped: bool
    ) -> None:
        super().__init__(spec, seed, observation, info, capped)
        self._latest: dict[Hashable, object] = dict(observation)
        self._returns: dict[Hashable, float] = defaultdict(float, dict.fromkeys(observation, 0.0))
        self._steps: dict[Hashable, int] = defaultdict(int)
        # Whether each agent that has left was terminated or truncated, and at which step.
        self._flags: dict[Hashable, tuple[bool, bool, int]] = {}

    def act(self, action: Any) -> None:
        super().act(action)
        for agent in action:
            self._steps[agent] += 1

    def _count(self, result: StepResult) -> None:
        observation, reward, terminated, truncated, _ = result
        self._latest.update(observation)
        for agent in observation:
            self._returns.setdefault(agent, 0.0)
        for agent, value in reward.items():
            self._returns[agent] += as_float(value)
            self._return += as_float(value)
        for agent in self._returns.keys() - self._flags.keys():
            flags = bool(terminated.get(agent)), bool(truncated.get(agent))
            if any(flags):
                self._flags[agent] = (*flags, self.length)
        all_left = bool(self._latest) and self._latest.keys() <= self._flags.keys()
        self._terminated, self._truncated = end_flags(terminated, truncated, all_left)

    def close(self, result: StepResult) -> StepResult:
        if any(end_flags(result.terminated, result.truncated, all_left=False)):
            return result
        if self._terminated:
            return result._replace(terminated={**result.terminated, "__all__": True})
        return result._replace(truncated={**result.truncated, "__all__": True})

    def cut(self, result: StepResult) -> StepResult:
        # RLlib raises if an agent is truncated without a last observation and reward.
        waiting = {agent: seen for agent, seen in self._latest.items() if agent not in self._flags}
        return result._replace(
            observation={**waiting, **result.observation},
            reward={**dict.fromkeys(waiting, 0.0), **result.reward},
            truncated={**result.truncated, "__all__": True},
        )

    def finish(self) -> Episode:
        agents = {}
        for agent, total in self._returns.items():
            with_all = self._terminated, self._truncated, self.length
            terminated, truncated, step = self._flags.get(agent, with_all)
            agents[agent] = {
                "module": None,
                "return": total,
                "length": self._steps[agent],
                "terminated": terminated,
                "truncated": truncated,
                "ending": ending_of(terminated, truncated),
                "ended_at": step,
            }
        return with_fields(super().finish(), agents=agents)


def weight(value: Any) -> int:
    """About how many bytes a copied value holds."""
    if isinstance(value, np.ndarray):
        return value.nbytes + 128
    parts = value.values() if isinstance(value, dict) else value
    inner = sum(map(weight, parts)) if isinstance(value, dict | list | tuple) else 0
    return sys.getsizeof(value) + inner
