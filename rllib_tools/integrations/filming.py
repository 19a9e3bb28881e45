"""Films a recorded episode in a Ray task, where an env that crashes or hangs harms nothing."""

import functools
import tempfile
from pathlib import Path

import ray
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from rllib_tools.analysis.replay import replaying, video
from rllib_tools.analysis.replay.envs import Recipe
from rllib_tools.capture.env_pickle import recipe_of
from rllib_tools.episodes.episode import Episode, recorded_field

_MAX_SECONDS = 300


def film(episode: Episode, config: AlgorithmConfig) -> bytes:
    """Replays an episode, and returns an MP4 of it.

    The env is that of the config in memory, so no file is unpickled.
    """
    recorded_field(episode, "actions")
    evaluation = config.get_evaluation_config_object() or config
    recipe = Recipe(**recipe_of(evaluation, dict(evaluation.env_config)))
    task = ray.remote(num_cpus=0, max_calls=1, max_retries=0)(_film).remote(episode, recipe)
    try:
        mp4: bytes = ray.get(task, timeout=_MAX_SECONDS)
    except TimeoutError:
        ray.cancel(task, force=True)
        raise
    return mp4


def _film(episode: Episode, recipe: Recipe) -> bytes:
    video.prepare_rendering()
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "episode.mp4")
        mismatch, _ = replaying.check(episode, recipe, functools.partial(video.filming, str(path)))
        if mismatch.course is not None:
            raise ValueError(
                f"No video, since a replay differs from the record at step {mismatch.course.step}. "
                "`rllib-tools replay` says why."
            )
        return path.read_bytes()
