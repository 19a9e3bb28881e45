"""An env's random generators as plain values, so that an unseeded episode can be replayed."""

from typing import Any

import numpy as np

RngState = dict[str, Any]

_BIT_GENERATORS = {
    name: getattr(np.random, name) for name in ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")
}


def read_rng_state(env: Any) -> RngState:
    """The state of an env's generators, read without a draw.

    An env with no generator yet makes the one that its reset would make.
    """
    env = getattr(env, "unwrapped", env)
    ale = env.ale.cloneState(include_rng=True) if hasattr(env, "ale") else None
    state = rng_state_of(getattr(env, "np_random", None), ale)
    if inner := _inner_envs(env):
        state["envs"] = list(map(read_rng_state, inner))
    return state


def rng_state_of(generator: object, ale_state: Any = None) -> RngState:
    """The state of a generator, and of an Atari emulator, whose sticky actions have their own."""
    state: RngState = {}
    if isinstance(generator, np.random.Generator):
        state["np_random"] = generator.bit_generator.state
    elif isinstance(generator, np.random.RandomState):
        state["random_state"] = generator.get_state(legacy=False)
    if ale_state is not None:
        state["ale"] = ale_state.serialize()
    return state


def restore_rng_state(env: Any, state: RngState) -> None:
    env = getattr(env, "unwrapped", env)
    if "np_random" in state:
        kind = _BIT_GENERATORS[state["np_random"]["bit_generator"]]
        # Parts of the env may share its generator, so that object stays if it can.
        if type(getattr(getattr(env, "np_random", None), "bit_generator", None)) is not kind:
            env.np_random = np.random.Generator(kind())
        env.np_random.bit_generator.state = state["np_random"]
    if "random_state" in state:
        env.np_random = np.random.RandomState()
        env.np_random.set_state(state["random_state"])
    if "ale" in state:
        env.ale.restoreState(type(env.ale.cloneState())(state["ale"]))
    for inner, own in zip(_inner_envs(env), state.get("envs", ()), strict=False):
        restore_rng_state(inner, own)


def pettingzoo_env(env: Any) -> Any:
    """The env within one of RLlib's wrappers for PettingZoo, or None."""
    inner = getattr(env, "unwrapped", env)
    held = getattr(inner, "par_env", None) or getattr(inner, "env", None)
    return held if hasattr(held, "possible_agents") and hasattr(held, "unwrapped") else None


def _inner_envs(env: Any) -> list[Any]:
    """The envs within an env that have their own generators, as in `make_multi_agent`."""
    held = pettingzoo_env(env)
    if held is not None:
        return [held]
    envs = getattr(env, "envs", None)
    return envs if isinstance(envs, list) else []
