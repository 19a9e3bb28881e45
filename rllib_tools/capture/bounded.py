"""An episode while it is being played, in a bounded amount of memory."""

import pickle
from collections import deque
from collections.abc import Callable
from typing import Any

import lz4.frame

from rllib_tools.episodes.episode import Episode, with_fields
from rllib_tools.episodes.recording import CaptureSpec, MultiAgentRecording, Recording, weight
from rllib_tools.episodes.stacking import stack

MAX_BYTES = 32 * 10**6
# The share that the earlier actions and rewards may take, compressed.
MAX_PACKED_BYTES = 24 * 10**6

_BLOCK_BYTES = 10**6
_BLOCK_STEPS = 256


class BoundedRecording(Recording):
    """A recording that stays within `MAX_BYTES`.

    Past that, it drops the oldest observations and infos, and compresses the actions and rewards of
    those steps. `before_drop` gets the number of the first such step, and what is to be dropped.
    """

    def __init__(
        self, spec: CaptureSpec, seed: int | None, observation: Any, info: Any, capped: bool
    ) -> None:
        super().__init__(spec, seed, observation, info, capped)
        self._next_check = 4
        self._weighed = self._kept_from = self._packed_bytes = 0
        # Runs of steps: the number of steps in each, and its bytes as estimated from its last step.
        self._blocks: deque[tuple[int, int]] = deque()
        self._packed: list[bytes] | None = []
        self.before_drop: Callable[[int, list[Any], list[Any]], None] | None = None

    def take_back_action(self) -> object:
        assert self._actions is not None
        return self._actions.pop()

    def finish(self) -> Episode:
        """The episode so far. It can go on afterwards."""
        episode = super().finish()
        return with_fields(episode, kept_from=self._kept_from) if self._kept_from else episode

    def _columns(self) -> tuple[Any, Any, Any, Any]:
        observations, actions, rewards, infos = super()._columns()
        gap = [None] * self._kept_from
        early_actions: list[object] = list(gap) if self._packed is None else []
        early_rewards = list(early_actions)
        for packed in self._packed or ():
            own_actions, own_rewards = pickle.loads(lz4.frame.decompress(packed))
            early_actions.extend(own_actions)
            early_rewards.extend(own_rewards)
        return (
            observations and gap + observations,
            early_actions + actions,
            early_rewards + rewards,
            infos and gap + infos,
        )

    def _enforce_cap(self) -> None:
        columns = (self._observations, self._actions, self._rewards, self._infos)
        step_size = sum(weight(column[-1]) for column in columns if column)
        num_steps = self.length - self._weighed
        self._weighed = self.length
        self._blocks.append((num_steps, num_steps * step_size))
        self._bytes += num_steps * step_size
        self._next_check = self.length + max(1, min(_BLOCK_STEPS, _BLOCK_BYTES // step_size))
        while self._bytes + self._packed_bytes > MAX_BYTES and len(self._blocks) > 1:
            self._drop(*self._blocks.popleft())

    def _drop(self, count: int, size: int) -> None:
        assert self._actions is not None and self._rewards is not None
        if self.before_drop is not None:
            observations, infos = self._observations, self._infos
            assert observations is not None and infos is not None
            self.before_drop(self._kept_from, observations[:count], infos[:count])
        if self._packed is not None:
            actions = self._actions[:count]
            # Arrays take far less room as one, and come back as its rows.
            are_arrays = getattr(actions[0], "ndim", 0) > 0
            both = stack(actions) if are_arrays else actions, self._rewards[:count]
            self._packed.append(lz4.frame.compress(pickle.dumps(both)))
            self._packed_bytes += len(self._packed[-1])
        if self._packed_bytes > MAX_PACKED_BYTES:
            self._packed, self._packed_bytes = None, 0
        for column in (self._observations, self._actions, self._rewards, self._infos):
            if column is not None:
                del column[:count]
        self._kept_from += count
        self._bytes -= size


class BoundedMultiAgentRecording(MultiAgentRecording, BoundedRecording):
    def take_back_action(self) -> object:
        action: Any = super().take_back_action()
        for agent in action:
            self._steps[agent] -= 1
        return action
