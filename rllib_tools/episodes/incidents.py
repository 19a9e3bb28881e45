"""What makes an episode an incident, and how to say so."""

import traceback
from typing import Any

from rllib_tools.episodes.episode import Episode
from rllib_tools.episodes.non_finite import has_nan, is_finite, is_finite_reward

FOLDER = "incidents"
CRASHES = ("exception", "non_finite")
REASONS = (*CRASHES, "condition")

# What an incident has for a traceback if a sub-env in `async` mode ended its process.
PROCESS_DIED = "The sub-env's process has died, and left no traceback.\n"
_MAX_TEXT = 50_000


def error_of(error: BaseException, method: str, trace: str | None = None) -> dict[str, Any]:
    """Describes an exception as the record's `error`.

    Give `trace` if it is from another process.
    """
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
    """Whether the env ended its process in this episode, as by a segfault."""
    return (episode.error or {}).get("traceback") == PROCESS_DIED


def headline(episode: Episode) -> str:
    """What went wrong, in a few words."""
    if episode.error is not None:
        return _describe_error(episode.error, failing_step(episode))
    if episode.incident == "non_finite":
        found = " and ".join(_non_finite_at_end(episode)) or "a value is not finite"
        return f"{found} at step {episode.length}"
    return f"it met the condition, with a return of {episode.episode_return:.5g}"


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
