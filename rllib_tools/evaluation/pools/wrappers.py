"""Warns of env wrappers whose running statistics evaluation cannot take over from training."""

from collections.abc import Iterator

from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorWrapper

from rllib_tools.compat.types import Vector

# By the attribute in which each of gymnasium's wrappers keeps its statistics.
_WARNINGS = {
    "obs_rms": "The evaluation's env has a NormalizeObservation wrapper with statistics of its "
    "own, so the policy sees other observations than in training. Use RLlib's MeanStdFilter "
    "connector in its place: evaluation gets that one's statistics.",
    "return_rms": "The evaluation's env has a NormalizeReward wrapper, so its returns are on a "
    "scale that changes as it plays. Leave the wrapper out of the evaluation's env.",
}


def running_statistics(env: Vector) -> Iterator[tuple[str, str]]:
    """Yields a topic and a warning for each such wrapper, around a vector env or within it."""
    for attribute, warning in _WARNINGS.items():
        if _is_around(env, attribute) or _is_within(env.unwrapped, attribute):
            yield attribute, warning


def _is_around(env: Vector, attribute: str) -> bool:
    while isinstance(env, VectorWrapper):
        if hasattr(env, attribute) and getattr(env, "update_running_mean", False):
            return True
        env = env.env
    return False


def _is_within(vector: Vector, attribute: str) -> bool:
    # By calls, since a sub-env may be in another process.
    return (
        isinstance(vector, SyncVectorEnv | AsyncVectorEnv)
        and all(vector.call("has_wrapper_attr", attribute))
        and all(vector.call("has_wrapper_attr", "update_running_mean"))
        and any(vector.get_attr("update_running_mean"))
    )
