"""Plays recorded seeds and actions again, and checks that the env does what it did."""

import contextlib
import copy
import dataclasses
import os
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from rllib_tools.analysis import text
from rllib_tools.analysis.difference import Difference, find
from rllib_tools.analysis.envs import Env, build_env
from rllib_tools.analysis.query import Episodes
from rllib_tools.episodes.episode import Episode, end_flags, recorded_field
from rllib_tools.episodes.reading.catalog import Entry
from rllib_tools.episodes.snapshot import snapshot
from rllib_tools.output.user_files import check_output, open_output
from rllib_tools.support.imports import need


@dataclasses.dataclass(frozen=True)
class Options:
    env: str | None = None
    env_config: dict[str, Any] | None = None
    skip_infos: bool = False
    video: str | None = None

    def __post_init__(self) -> None:
        if self.video is not None:
            if not self.video.endswith((".mp4", ".gif")):
                raise ValueError(f"--video must end in .mp4 or .gif, not {self.video!r}.")
            check_output(self.video, "--video")


def replay_all(
    episodes: Episodes, entries: list[Entry], options: Options
) -> Iterator[dict[str, Any]]:
    if options.video and len(entries) > 1:
        raise ValueError(f"A video is of one episode, and {len(entries)} fit. Add --best or --id.")
    for entry, episode in episodes.load_with_entries(entries, "Replaying"):
        recorded_field(episode, "actions")
        if episode.seed is None:
            raise ValueError(
                f"Episode {episode.episode_id} has no seed, so it cannot be replayed. That takes "
                "RecordEvaluation(seed=...) other than None, and no natively vectorised env."
            )
        # A fresh env each, or one that leaks state between episodes would pass.
        env = build_env(episode, options.env, options.env_config, render=bool(options.video))
        with contextlib.closing(env):
            if options.video:
                found = _film(episode, env, options.video, options.skip_infos)
            else:
                found = replay(episode, env, options.skip_infos)
        yield {
            "trial": episodes.trial_of(entry),
            **{
                name: getattr(episode, name)
                for name in ("iteration", "index", "seed", "episode_id")
            },
            "confirmed": found is None,
            "difference": found
            and {
                "step": found.step,
                "field": found.field,
                "recorded": found.one,
                "replayed": found.other,
            },
        }


def replay(
    episode: Episode,
    env: Env,
    skip_infos: bool = False,
    after_step: Callable[[], None] = lambda: None,
) -> Difference | None:
    for step in range(episode.length + 1):
        checks: list[tuple[str, object, object]] = []
        try:
            if step == 0:
                observation, info = env.reset(seed=episode.seed)
            else:
                observation, reward, *flags, info = env.step(
                    copy.deepcopy(episode.actions[step - 1])
                )
        except Exception as error:
            return Difference(step, "env", "a step", repr(error))
        if episode.observations is not None:
            checks.append(("obs", episode.observations[step], observation))
        if step and episode.rewards is not None:
            checks.append(("reward", episode.rewards[step - 1], reward))
        if episode.infos is not None and not skip_infos:
            checks.append(("info", episode.infos[step], info))
        last = step == episode.length
        if step and isinstance(flags[0], dict):
            flags = list(end_flags(flags[0], flags[1], last and episode.ending != "cut"))
        for name, flag in zip(("terminated", "truncated"), flags if step else (), strict=False):
            checks.append((name, getattr(episode, name) and last, bool(flag)))
        for name, recorded, given in checks:
            if found := find(step, name, recorded, snapshot(given)):
                return found
        after_step()
    return None


def _film(episode: Episode, env: Env, path: str, skip_infos: bool) -> Difference | None:
    """Keeps the video only if the replay is the recorded episode."""
    imageio = need("imageio.v2", "video")
    rate = getattr(env, "metadata", {}).get("render_fps") or 30
    settings: dict[str, Any] = {"duration": 1000 / rate, "loop": 0}
    if path.endswith(".mp4"):
        need("imageio_ffmpeg", "video")
        settings = {"fps": rate, "macro_block_size": 2, "ffmpeg_log_level": "error"}
    with tempfile.TemporaryDirectory() as scratch:
        draft_path = os.path.join(scratch, f"video{path[-4:]}")
        with imageio.get_writer(draft_path, **settings) as writer:
            found = replay(episode, env, skip_infos, lambda: writer.append_data(_frame(env)))
        if found is None:
            with open_output(path) as file, open(draft_path, "rb") as video:
                file.writelines(video)
    return found


def _frame(env: Env) -> np.ndarray:
    try:
        frame: object = env.render()
    except Exception as error:
        raise ValueError(f"The env cannot render: {error!r}") from error
    if not isinstance(frame, np.ndarray):
        raise ValueError("The env's render() must return an image when render_mode is 'rgb_array'.")
    return frame


def describe(row: dict[str, Any]) -> str:
    name = f"{text.cell(row['trial'])}, iteration {row['iteration']}, seed {row['seed']}"
    if (found := row["difference"]) is None:
        return f"{name}: confirmed"
    where = f"step {found['step']}, in {text.cell(found['field'])}"
    recorded, replayed = text.cell(found["recorded"]), text.cell(found["replayed"])
    return f"{name}: differs at {where}: recorded {recorded}, replayed {replayed}"
