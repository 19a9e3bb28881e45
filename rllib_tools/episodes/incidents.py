"""Finds and describes what makes an episode an incident: an exception, NaN or infinity."""

import math
import traceback
from typing import Any

import numpy as np

from rllib_tools.episodes.episode import Episode
from rllib_tools.episodes.snapshot import NUMBERS, snapshot
from rllib_tools.episodes.stacking import as_float

FOLDER = "incidents"
CRASHES = ("exception", "non_finite")
REASONS = (*CRASHES, "condition")

# What an incident has for a traceback if a sub-env in `async` mode ended its process.
PROCESS_DIED = "The sub-env's process has died, and left no traceback.\n"
_MAX_TEXT = 50_000


def error_of(error: BaseException, method: str, trace: str | None = None) -> dict[str, Any]:
    """The record's `error` for an exception. Give `trace` if it is from another process."""
    kind = type(error)
    module = "" if kind.__module__ in ("builtins", "__main__") else f"{kind.__module__}."
    return {
        "type": module + kind.__qualname__,
        "message": _shortened(str(error)),
        "traceback": _shortened(trace or "".join(traceback.format_exception(error))),
        "method": method,
    }


def failing_step(episode: Episode) -> int:
    """The step at which the env raised, as in traces: 0 is the reset."""
    return 0 if (episode.error or {}).get("method") == "reset" else episode.length + 1


def ended_its_process(episode: Episode) -> bool:
    return (episode.error or {}).get("traceback") == PROCESS_DIED


def headline(episode: Episode) -> str:
    if episode.error is not None:
        return _describe_error(episode.error, failing_step(episode))
    if episode.incident == "non_finite":
        found = " and ".join(_non_finite_at_end(episode)) or "a value is not finite"
        return f"{found} at step {episode.length}"
    condition = f" `{episode.when}`" if episode.when else ""
    return f"it met the condition{condition}, with a return of {episode.episode_return:.5g}"


def _describe_error(error: dict[str, Any], step: int) -> str:
    who = f"one of {error['num_envs']} sub-envs" if "num_envs" in error else "the env"
    when = f"at step {step}" if step else "in reset"
    if error.get("traceback") == PROCESS_DIED:
        return f"{who} ended its process {when}"
    message = str(error.get("message", "")).partition("\n")[0][:200]
    what = f"{error.get('type')}: {message}" if message else error.get("type")
    return f"{who} raised {when}: {what}"


def _non_finite_at_end(episode: Episode) -> list[str]:
    def last(steps: Any) -> object:
        return 0 if steps is None or not len(steps) else steps[-1]

    observation = last(episode.observations)
    checks = {
        "the action holds NaN": has_nan(last(episode.actions)),
        "the observation holds NaN": has_nan(observation),
        "the observation holds infinity": not is_finite(observation) and not has_nan(observation),
        "the reward is not finite": not is_finite_reward(last(episode.rewards)),
    }
    return [text for text, holds in checks.items() if holds]


def _shortened(text: str) -> str:
    if len(text) <= _MAX_TEXT:
        return text
    half = _MAX_TEXT // 2
    return f"{text[:half]}\n[{len(text) - _MAX_TEXT:,} characters are left out]\n{text[-half:]}"


def has_nan(value: Any) -> bool:
    return not (_has_finite_sum(value) or _all_pass(value, allows_infinity=True))


def is_finite(value: Any) -> bool:
    return _has_finite_sum(value) or _all_pass(value, allows_infinity=False)


def _has_finite_sum(value: Any) -> bool:
    """Clears a short row of floats, which is the usual value, faster than numpy would."""
    is_short = type(value) is np.ndarray and value.ndim == 1 and len(value) <= 32
    return is_short and value.dtype.kind == "f" and math.isfinite(sum(value.tolist()))


def is_finite_reward(reward: Any) -> bool:
    if isinstance(reward, float):
        return math.isfinite(reward)
    if isinstance(reward, dict):
        return all(map(is_finite_reward, reward.values()))
    return math.isfinite(as_float(reward))


def _all_pass(value: Any, allows_infinity: bool) -> bool:
    """Tests each float and each array of floats in a value. This runs at every step."""
    kind = type(value)
    if kind is np.ndarray and value.dtype.kind != "O":
        if value.dtype.kind not in "fc":
            return True
        if allows_infinity:
            return not np.count_nonzero(np.isnan(value))
        return bool(np.count_nonzero(np.isfinite(value)) == value.size)
    if kind in NUMBERS:  # an int may be too large for a float
        return kind is int or (not math.isnan(value) if allows_infinity else math.isfinite(value))
    plain = value if kind in (dict, list, tuple) else snapshot(value)
    if isinstance(plain, float | np.ndarray):
        return _all_pass(plain, allows_infinity)
    if isinstance(plain, dict | list | tuple):
        parts = plain.values() if isinstance(plain, dict) else plain
        return all(_all_pass(part, allows_infinity) for part in parts)
    return True
