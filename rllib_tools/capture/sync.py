"""The tap on sub-envs that live in the runner's process."""

import copy
import operator
from typing import Any, cast

import gymnasium
import wrapt
from gymnasium.vector import SyncVectorEnv

from rllib_tools.capture.adapter import Adapter
from rllib_tools.capture.slot import Slot
from rllib_tools.compat.patches import replace_sub_env
from rllib_tools.compat.types import Vector
from rllib_tools.episodes.generators import read_rng_state, restore_rng_state
from rllib_tools.episodes.recording import StepResult

Env = gymnasium.Env[Any, Any]


class _EnvCalls:
    """A sub-env's `reset` and `step`, by way of its slot. Without a slot it only passes them on."""

    def __init__(self, env: Env, slot: Slot, adapter: "SyncAdapter") -> None:
        self.env = env
        self.slot: Slot | None = slot
        self._adapter = adapter

    def reset(self, **kwargs: Any) -> tuple[object, object]:
        slot, adapter = self.slot, self._adapter
        if slot is None:
            return self.env.reset(**kwargs)
        # A reset by the user's own code takes no assignment's seed.
        if adapter.driving:
            if slot.idle:
                return adapter.stand_in
            if slot.assignment is not None:
                kwargs["seed"] = slot.assignment.seed
                if slot.assignment.rng_state:
                    restore_rng_state(self.env, slot.assignment.rng_state)
        slot.before_reset(kwargs.get("seed"), lambda: read_rng_state(self.env))
        try:
            observation, info = self.env.reset(**kwargs)
        except BaseException as error:
            slot.fail(error)
            raise
        if slot.assignment is not None and adapter.driving:
            adapter.stand_in = copy.deepcopy(observation), dict(info)
        slot.begin(observation, info, kwargs.get("seed"))
        return observation, info

    def step(self, action: object) -> tuple[object, ...]:
        slot = self.slot
        if slot is None or (slot.recording is None and slot.detector is None and not slot.idle):
            return self.env.step(action)
        if slot.idle:
            observation, info = self._adapter.stand_in
            if slot.facts.multi_agent:
                never = {"__all__": False}
                return observation, dict.fromkeys(observation, 0.0), never, never, info
            return observation, 0.0, False, False, info
        slot.before_step(action)
        try:
            result = self.env.step(action)
        except BaseException as error:
            slot.fail(error)
            raise
        return slot.after_step(StepResult(*result))


class _TappedEnv(wrapt.ObjectProxy):  # type: ignore[type-arg]
    """A proxy for a sub-env, with our `reset` and `step`. A wrapper would hide its attributes.

    The work is done in `_EnvCalls`, since each attribute of a proxy is slow to get.
    """

    # What the class has is set on the proxy, and not on the env.
    reset: Any = None
    step: Any = None

    def __init__(self, calls: _EnvCalls) -> None:
        super().__init__(calls.env)
        self._self_calls = calls
        self.reset, self.step = calls.reset, calls.step

    # Planners step copies of the env, and those steps are not part of the episode.
    def __copy__(self) -> object:
        return copy.copy(self.__wrapped__)

    def __deepcopy__(self, memo: dict[int, object]) -> object:
        return copy.deepcopy(self.__wrapped__, memo)

    def __reduce_ex__(self, protocol: object) -> tuple[object, ...]:
        return operator.getitem, ([self.__wrapped__], 0)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)


class SyncAdapter(Adapter):
    """The adapter for sub-envs in this process.

    It keeps a proxy outermost in `envs[i]`, also after a user has wrapped that.
    """

    stand_in: tuple[Any, Any]  # a real reset's result, which idle sub-envs repeat to RLlib

    def __init__(self, outer: Vector, slots: list[Slot]) -> None:
        super().__init__(outer, slots)
        self._vector = cast(SyncVectorEnv, self.outer.unwrapped)
        self._proxies: list[_TappedEnv | None] = [None] * len(self.slots)

    def remove(self) -> None:
        super().remove()
        for proxy in self._proxies:
            if proxy is not None:
                proxy._self_calls.slot = None

    def before_call(self) -> None:
        envs: list[Any] = self._vector.envs
        if all(map(operator.is_, envs, self._proxies)):
            return
        for i, (env, proxy) in enumerate(zip(envs, self._proxies, strict=True)):
            if env is proxy:
                continue
            if proxy is not None:
                proxy._self_calls.slot = None
                _splice_out(env, proxy)
            self._proxies[i] = _TappedEnv(_EnvCalls(env, self.slots[i], self))
            replace_sub_env(self._vector, i, self._proxies[i])


def _splice_out(env: Any, proxy: _TappedEnv) -> None:
    """Takes an old proxy out from under the wrappers that a user has put around it."""
    while (inner := getattr(env, "__dict__", {}).get("env")) is not None:
        if inner is proxy:
            env.env = proxy.__wrapped__
            return
        env = inner
