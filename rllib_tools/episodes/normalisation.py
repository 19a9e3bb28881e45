"""Reads and freezes the running statistics of gymnasium's normalising wrappers.

`NormalizeObservation` is part of the policy: the network has learnt on its scale. Yet each env
has statistics of its own, which RLlib neither shares nor saves.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from rllib_tools.episodes.wrappers import chain, layers

# The `mean`, `var` and `count` of one wrapper, its `epsilon`, and under `outside` the names of the
# wrappers that may change its observations further. It is a plain dict, since checkpoints hold it.
Moments = dict[str, Any]
# The moments of each `NormalizeObservation`, outermost first: under "vector" for those around the
# vector env, and under "env" for those of a sub-env.
Statistics = dict[str, list[Moments]]

_OBSERVATIONS, _REWARDS = "obs_rms", "return_rms"
_DEFAULT_EPSILON = 1e-8
# A record holds the statistics of observations with up to this many numbers.
_MAX_RECORDED = 4096


@dataclass(frozen=True)
class _Frozen:
    """Takes the place of a wrapper's `RunningMeanStd`, and learns nothing."""

    mean: Any
    var: Any
    count: float

    def update(self, batch: object) -> None:
        """Ignores the new values."""


class _Normaliser(NamedTuple):
    """One wrapper, in all sub-envs at once."""

    read: Callable[[], Sequence[Any]]
    replace: Callable[[_Frozen], None]
    learns: bool
    epsilon: float = _DEFAULT_EPSILON
    outside: Sequence[str] = ()

    def moments(self) -> Moments:
        pooled = _pooled(map(_moments, self.read()))
        return {**pooled, "epsilon": self.epsilon, "outside": list(self.outside)}


def read_statistics(vector: Any) -> Statistics:
    """The statistics of a runner's env, pooled over its sub-envs. Empty if no wrapper learns."""
    found = _normalisers(vector, _OBSERVATIONS)
    if not any(each.learns for own in found.values() for each in own):
        return {}
    return {level: [each.moments() for each in own] for level, own in found.items()}


def merged(several: Sequence[Statistics]) -> Statistics:
    known = [each for each in several if each]
    levels = known[0] if known else {}
    return {
        level: list(map(_pooled, zip(*(each[level] for each in known), strict=False)))
        for level in levels
    }


def has_seen_anything(statistics: Statistics) -> bool:
    """Whether the statistics are of any observation. A new wrapper's count is a small fraction."""
    return any(moments["count"] >= 1 for own in statistics.values() for moments in own)


def misfit(vector: Any, statistics: Statistics) -> str | None:
    """Why the env's wrappers cannot be set as an evaluation needs them, if they cannot."""
    if _hides_reward_wrapper(vector):
        return (
            "a wrapper changes the rewards that NormalizeReward has scaled, which cannot be undone "
            "in async mode. Give evaluation_config gym_env_vectorize_mode='sync'."
        )
    found = _normalisers(vector, _OBSERVATIONS)
    if not statistics:
        if not any(each.learns for own in found.values() for each in own):
            return None
        return (
            "the env has a NormalizeObservation wrapper, and training's statistics for it are not "
            "known. RLlib does not save them. Train with watch(config), whose checkpoints do."
        )
    shapes = {level: [np.shape(e.read()[0].mean) for e in own] for level, own in found.items()}
    trained = {level: [np.shape(m["mean"]) for m in own] for level, own in statistics.items()}
    if shapes == trained:
        return None
    return (
        "the policy was trained behind a NormalizeObservation wrapper, and this env does not have "
        "the same one. Wrap both envs alike."
    )


def freeze(vector: Any, statistics: Statistics) -> dict[str, Any] | None:
    """Gives a runner's env training's statistics for good, and has its rewards left unscaled.

    Returns the record's field `normalisation`, with which `restore` does the same to one env.
    """
    found = _normalisers(vector, _OBSERVATIONS)
    for level, own in statistics.items():
        _freeze(found[level], own)
    scaling = _normalisers(vector, _REWARDS)
    _unscale([*scaling["vector"], *scaling["env"]])
    if any(scaling.values()):
        _bypass_reward_wrappers(vector, getattr(vector.unwrapped, "envs", ()))
    record: dict[str, Any] = {"unscaled_rewards": True} if any(scaling.values()) else {}
    if statistics.get("env"):
        is_small = sum(np.size(each["mean"]) for each in statistics["env"]) <= _MAX_RECORDED
        kept = [{key: own[key] for key in ("mean", "var", "count")} for own in statistics["env"]]
        record["observations"] = kept if is_small else None
    return record or None


def restore(env: Any, record: dict[str, Any]) -> None:
    _freeze(_in_process([env], _OBSERVATIONS), record.get("observations") or [])
    _unscale(_in_process([env], _REWARDS))
    _bypass_reward_wrappers(None, [env])


def hold(env: Any) -> dict[str, Any] | None:
    """Stops one env's wrappers from learning, and returns the record's field `normalisation`."""
    observations = [_moments(each.read()[0]) for each in _in_process([env], _OBSERVATIONS)]
    record: dict[str, Any] = {"observations": observations} if observations else {}
    if _in_process([env], _REWARDS):
        record["unscaled_rewards"] = True
    restore(env, record)
    return record or None


def scales_rewards(vector: Any) -> bool:
    return any(_normalisers(vector, _REWARDS).values())


def _freeze(normalisers: list[_Normaliser], statistics: list[Moments]) -> None:
    for normaliser, moments in zip(normalisers, statistics, strict=False):
        normaliser.replace(_Frozen(moments["mean"], moments["var"], moments["count"]))


def _unscale(normalisers: list[_Normaliser]) -> None:
    """On a scale that moves with training, the scores of two evaluations could not be compared."""
    for normaliser in normalisers:
        normaliser.replace(_Frozen(0.0, 1 - normaliser.epsilon, 1.0))


def _bypass_reward_wrappers(vector: Any, envs: Iterable[Any]) -> None:
    """A wrapper around `NormalizeReward`, such as a clip, is meant for scaled rewards alone."""
    for env in envs or [None]:
        outside_in = [*chain(vector), *layers(env)]
        scalers = [at for at, each in enumerate(outside_in) if _REWARDS in vars(each)]
        for wrapper in outside_in[: max(scalers, default=0)]:
            if isinstance(wrapper, gymnasium.RewardWrapper | gymnasium.vector.VectorRewardWrapper):
                vars(wrapper).update(reward=_unchanged, rewards=_unchanged)


def _unchanged(reward: object) -> object:
    return reward


def _hides_reward_wrapper(vector: Any) -> bool:
    """Of a sub-env in another process, only the names of the wrappers can be seen."""
    if not hasattr(vector.unwrapped, "parent_pipes"):
        return False
    outside, scaler, _ = vector.unwrapped.call("__str__")[0].partition("<NormalizeReward")
    return bool(scaler) and "Reward" in outside


def _moments(running: Any) -> Moments:
    return {"mean": running.mean, "var": running.var, "count": running.count}


def _pooled(several: Iterable[Moments]) -> Moments:
    parts = list(several)
    counts = [float(part["count"]) for part in parts]
    means, variances = (np.array([part[name] for part in parts]) for name in ("mean", "var"))
    mean = np.average(means, axis=0, weights=counts)
    variance = np.average(variances + (means - mean) ** 2, axis=0, weights=counts)
    return {
        **parts[0],
        "mean": np.asarray(mean, means.dtype),
        "var": np.asarray(variance, variances.dtype),
        "count": sum(counts),
    }


def _normalisers(vector: Any, attribute: str) -> dict[str, list[_Normaliser]]:
    """The wrappers that keep statistics in this attribute, around a vector env and within it."""
    around = [_of_wrappers([each], attribute) for each in chain(vector) if attribute in vars(each)]
    inner = vector.unwrapped
    if hasattr(inner, "parent_pipes"):
        within = _in_subprocesses(inner, attribute)
    else:
        within = _in_process(getattr(inner, "envs", ()), attribute)
    if attribute == _OBSERVATIONS and (around or within):
        outside = _outside(vector)
        around, within = ([e._replace(outside=outside) for e in own] for own in (around, within))
    return {"vector": around, "env": within}


def _outside(vector: Any) -> list[str]:
    """The layers that may change observations after the outermost `NormalizeObservation` has."""
    inner = vector.unwrapped
    every = [*chain(vector), *layers(next(iter(getattr(inner, "envs", ())), None))]
    outermost = next((each for each in every if _OBSERVATIONS in vars(each)), None)
    within = set(map(id, layers(outermost)))
    names = [type(e).__name__ for e in every if id(e) not in within and _may_change(type(e))]
    if outermost is None:  # of a sub-env in another process, only the names can be seen
        for name in inner.call("__str__")[0].partition("<NormalizeObservation")[0].split("<")[1:]:
            kind = getattr(gymnasium.wrappers, name, None)
            names += [name] if kind is None or _may_change(kind) else []
    return names


def _may_change(kind: type) -> bool:
    """Gymnasium's wrappers go by their names. Anyone else's `step` or `reset` may do anything."""
    for base in kind.__mro__:
        if base.__module__.startswith("gymnasium.") and re.search("Obs|Atari", base.__name__):
            return True
        is_known = base.__module__.startswith(("gymnasium.", "ray.", "rllib_tools."))
        if not is_known and {"step", "reset"} & vars(base).keys():
            return True
    return False


def _in_process(envs: Iterable[Any], attribute: str) -> list[_Normaliser]:
    by_env = [[each for each in layers(env) if attribute in vars(each)] for env in envs]
    return [_of_wrappers(alike, attribute) for alike in zip(*by_env, strict=False)]


def _of_wrappers(wrappers: Sequence[Any], attribute: str) -> _Normaliser:
    def replace(frozen: _Frozen) -> None:
        for wrapper in wrappers:
            setattr(wrapper, attribute, frozen)

    return _Normaliser(
        lambda: [getattr(wrapper, attribute) for wrapper in wrappers],
        replace,
        getattr(wrappers[0], "update_running_mean", True),
        getattr(wrappers[0], "epsilon", _DEFAULT_EPSILON),
    )


def _in_subprocesses(vector: Any, attribute: str) -> list[_Normaliser]:
    """Calls reach only the outermost wrapper with an attribute."""
    if not all(vector.call("has_wrapper_attr", attribute)):
        return []
    can_stop = all(vector.call("has_wrapper_attr", "update_running_mean"))
    learns = not can_stop or any(vector.get_attr("update_running_mean"))
    return [
        _Normaliser(
            lambda: vector.get_attr(attribute),
            lambda frozen: vector.set_attr(attribute, frozen),
            learns,
        )
    ]
