"""The tap on an env that is a vector by itself: `vector_entry_point`."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium.vector.utils import iterate

from rllib_tools.capture.adapter import Adapter
from rllib_tools.capture.slot import Slot
from rllib_tools.compat.types import Vector
from rllib_tools.episodes.recording import StepResult


class NativeAdapter(Adapter):
    """The adapter for an env that is a vector by itself, and cannot seed or pause one slot.

    So an evaluation goes in waves: all slots are reset together, and each one's first episode is
    kept. What a slot does after that is hidden from RLlib.
    """

    refills = False

    def __init__(self, outer: Vector, slots: list[Slot]) -> None:
        super().__init__(outer, slots)
        self._ended = np.zeros(len(self.slots), dtype=bool)

    def reset(self, **kwargs: Any) -> tuple[Any, Any]:
        assignment = self.slots[0].assignment
        if assignment is not None:
            kwargs["seed"] = assignment.seed
        for slot in self.slots:
            slot.before_reset(None, None)
        with self._reporting_failure():
            observations, infos = super().reset(**kwargs)
        self._ended[:] = False
        for slot, observation, info in zip(
            self.slots, self._each(observations), infos, strict=True
        ):
            slot.begin(observation, info, None)
        return observations, infos

    def step(self, actions: Any) -> tuple[Any, ...]:
        each_action = iterate(self.outer.action_space, actions)
        for slot, action in zip(self.slots, each_action, strict=True):
            if self._ended[slot.index]:
                slot.before_reset(None, None)
            else:
                slot.before_step(action)
        with self._reporting_failure():
            observations, rewards, terminated, truncated, infos = super().step(actions)
        terminated, truncated = np.array(terminated), np.array(truncated)
        for slot, observation in zip(self.slots, self._each(observations), strict=True):
            i = slot.index
            if slot.idle:
                terminated[i] = truncated[i] = False
            elif self._ended[i]:
                slot.begin(observation, infos[i], None)
            else:
                result = StepResult(observation, rewards[i], terminated[i], truncated[i], infos[i])
                truncated[i] = slot.after_step(result).truncated
        self._ended = np.logical_or(terminated, truncated)
        return observations, rewards, terminated, truncated, infos

    @contextlib.contextmanager
    def _reporting_failure(self) -> Iterator[None]:
        """Reports an exception for every slot, since such an env does not say which raised."""
        try:
            yield
        except BaseException as error:
            watched = [slot for slot in self.slots if slot.detector is not None]
            for slot in watched:
                slot.fail(error, among=len(self.slots), is_new=slot is watched[0])
            raise

    def _each(self, observations: object) -> Iterator[object]:
        return iterate(self.outer.observation_space, observations)
