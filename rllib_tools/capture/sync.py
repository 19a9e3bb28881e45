"""The tap on sub-envs that live in the runner's process."""

import copy
import operator
from typing import Any

import wrapt

from rllib_tools.capture.adapter import Adapter
from rllib_tools.capture.slot import Slot


class _Wire:
    """A sub-env's `reset` and `step`, by way of its slot. Without a slot it only passes them on."""

    def __init__(self, env: Any, slot: Slot, adapter: "SyncAdapter") -> None:
        self.env = env
        self.slot: Slot | None = slot
        self._adapter = adapter

    def reset(self, **kwargs: Any) -> Any:
        slot, adapter = self.slot, self._adapter
        if slot is None:
            return self.env.reset(**kwargs)
        # A reset by the user's own code takes no ticket's seed.
        if adapter.driving:
            if slot.idle:
                return adapter.stand_in
            if slot.ticket is not None:
                kwargs["seed"] = slot.ticket.seed
        observation, info = self.env.reset(**kwargs)
        if slot.ticket is not None and adapter.driving:
            adapter.stand_in = copy.deepcopy(observation), dict(info)
        slot.begin(observation, info, kwargs.get("seed"))
        return observation, info

    def step(self, action: Any) -> Any:
        slot = self.slot
        if slot is None or (slot.recording is None and not slot.idle):
            return self.env.step(action)
        if slot.idle:
            observation, info = self._adapter.stand_in
            if slot.tap.multi_agent:
                never = {"__all__": False}
                return observation, dict.fromkeys(observation, 0.0), never, never, info
            return observation, 0.0, False, False, info
        slot.before_step(action)
        return slot.after_step(self.env.step(action))


class _TappedEnv(wrapt.ObjectProxy):  # type: ignore[type-arg]
    """A sub-env in all but `reset` and `step`. A gymnasium wrapper would hide its attributes.

    The work is the wire's, since each attribute of a proxy is slow to get.
    """

    # What the class has is set on the proxy, and not on the env.
    reset: Any = None
    step: Any = None

    def __init__(self, wire: _Wire) -> None:
        super().__init__(wire.env)
        self._self_wire = wire
        self.reset, self.step = wire.reset, wire.step

    # Planners step copies of the env, and those steps are not part of the episode.
    def __copy__(self) -> Any:
        return copy.copy(self.__wrapped__)

    def __deepcopy__(self, memo: Any) -> Any:
        return copy.deepcopy(self.__wrapped__, memo)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return operator.getitem, ([self.__wrapped__], 0)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)


class SyncAdapter(Adapter):
    """Keeps a proxy outermost in `envs[i]`, also after a user has wrapped it.

    Attributes:
        stand_in: A real reset's observation and info, which idle sub-envs repeat to RLlib.
    """

    stand_in: tuple[Any, Any]

    def attach(self) -> None:
        self._vector = self.outer.unwrapped
        self._proxies: list[Any] = [None] * len(self.slots)

    def detach(self) -> None:
        for proxy in self._proxies:
            if proxy is not None:
                proxy._self_wire.slot = None

    def before_call(self) -> None:
        envs = self._vector.envs
        if all(map(operator.is_, envs, self._proxies)):
            return
        for i, (env, proxy) in enumerate(zip(envs, self._proxies, strict=True)):
            if env is proxy:
                continue
            if proxy is not None:
                proxy._self_wire.slot = None
                _splice_out(env, proxy)
            envs[i] = self._proxies[i] = _TappedEnv(_Wire(env, self.slots[i], self))


def _splice_out(env: Any, proxy: _TappedEnv) -> None:
    while (inner := getattr(env, "__dict__", {}).get("env")) is not None:
        if inner is proxy:
            env.env = proxy.__wrapped__
            return
        env = inner
