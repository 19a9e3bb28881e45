"""`replay`, which plays recorded episodes again."""

import os
from typing import Any

from rllib_tools.analysis.replay import replaying
from rllib_tools.analysis.replay.envs import Options, Recipe
from rllib_tools.analysis.replay.replaying import Replay
from rllib_tools.api.picking import open_episodes, query_of
from rllib_tools.episodes.episode import Episode
from rllib_tools.support import envs
from rllib_tools.support.paths import PathLike, Readable


def replay(
    path: Readable,
    *,
    trust: bool = False,
    env: str | envs.Creator | None = None,
    env_config: dict[str, Any] | None = None,
    skip_infos: bool = False,
    video: "PathLike | None" = None,
    **pick: Any,
) -> Replay:
    """Replays recorded seeds and actions in a fresh env, and checks that the steps match.

    The result prints like `rllib-tools replay`, and `to_dict()` gives its JSON. Each of its
    `episodes` says whether it is `confirmed`, and if not, why.

    Args:
        path: An episode file, a run or an experiment.
        trust: Builds the run's own env, which loads a pickle.
        env: A Gymnasium id, a class or a factory, or one as `module:name`.
        env_config: Overrides for the recorded `env_config`.
        skip_infos: Leaves the infos out of the check.
        video: An .mp4 or .gif file, to which one episode is rendered.
        **pick: The options that pick episodes, as in `worst=True` or `incidents=True`.
    """
    query = query_of(pick, judges=False)
    video = None if video is None else os.fspath(video)
    options = replay_options(
        env, env_config, trust, skip_infos=skip_infos, video=video, to_trust="trust=True"
    )
    episodes = open_episodes(path, query)
    return replaying.replay_all(episodes, episodes.pick(query), options)


def replay_options(
    env: str | envs.Creator | None, env_config: dict[str, Any] | None, trust: bool, **more: Any
) -> Options:
    """The options with which `replay` and the viewer rebuild an env."""
    return Options(
        env=env,
        env_config=env_config,
        trust=trust,
        from_checkpoint=_recipe_from_checkpoint,
        **more,
    )


def _recipe_from_checkpoint(episode: Episode, env: str | envs.Creator | None) -> Recipe:
    from rllib_tools.evaluation.checkpoints.recipes import recipe_from_checkpoint  # loads Ray

    return recipe_from_checkpoint(episode, env)
