"""Plays recorded seeds and actions again, checks that the env does what it did, and if not, why."""

import bdb
import contextlib
import dataclasses
import functools
import pdb
import traceback
from collections.abc import Iterator
from typing import Any

from rllib_tools.analysis import text
from rllib_tools.analysis.difference import Difference
from rllib_tools.analysis.query.picking import Episodes
from rllib_tools.analysis.replay import envs, playback, video
from rllib_tools.analysis.replay.envs import Recipe
from rllib_tools.analysis.replay.playback import Mismatch
from rllib_tools.episodes.episode import Episode, num_dropped, recorded_field
from rllib_tools.episodes.incidents import headline
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.output.user_files import check_output
from rllib_tools.support.checks import listing

# How many earlier episodes to play on an env, to see whether they leave their mark.
_NUM_EARLIER = 20
_CAUSES = {
    "infos": "Only these infos differ: {keys}. Observations, rewards and endings are confirmed. To "
    "leave infos out of the check, add --skip-infos.",
    "randomness": "Two new envs differ from each other too, so the env draws randomness from "
    "outside its seed. Have it draw only from self.np_random.",
    "config": "The env had another env_config than this replay has. {fix}",
    "state": "The env keeps state between episodes, so a new one does not do the same. Record with "
    "RecordEvaluation(fresh_envs=True), or with `evaluate --fresh-envs`.",
    "unknown config": "The record does not say which env_config the env had, and it may have been "
    "another. {fix}",
    "unknown": "The env is repeatable and has the recorded env_config. Its code, its version or "
    "its wrappers may have changed, or it kept state from earlier evaluations. {fix}",
}
_INCIDENT_CAUSES = {
    "state": "The env keeps state between episodes, so a new one does not do the same. Have its "
    "reset set all that a step reads. The record itself is exact: see it with `show --incidents`.",
    "randomness": "Two new envs differ from each other too, so the env draws randomness from "
    "outside self.np_random, which is all that was recorded. Have it draw only from that.",
    "no exception": "Each step before the crash is confirmed, but the env did not raise. Either "
    "the fault is fixed, or it depends on more than this episode, such as earlier ones.",
    "unknown": "The env is repeatable and has the recorded env_config. Its code, its version or "
    "its wrappers may have changed, or it kept state from earlier episodes. {fix}",
}
_NOT_REPLAYED = {"confirmed": False, "difference": None, "cause": "not replayable", "video": None}


@dataclasses.dataclass(frozen=True)
class Options:
    """Attributes:
    command: What the user typed, for a message that says what to add.
    """

    env: str | None = None
    env_config: dict[str, Any] | None = None
    skip_infos: bool = False
    video: str | None = None
    trust: bool = False
    command: str = "rllib-tools replay PATH"

    def __post_init__(self) -> None:
        if self.video is not None:
            if not self.video.endswith((".mp4", ".gif")):
                raise ValueError(f"--video must end in .mp4 or .gif, not {self.video!r}.")
            check_output(self.video, "--video")


def replay_all(
    episodes: Episodes, entries: list[Entry], options: Options, film: video.Film | None = None
) -> Iterator[dict[str, Any]]:
    if options.video:
        film = functools.partial(video.filming, options.video)
    if film:
        if len(entries) > 1:
            raise ValueError(
                f"A video is of one episode, and {len(entries)} fit. Add --best or --id."
            )
        video.prepare_rendering()
    for entry, episode in episodes.load_with_entries(entries, "Replaying"):
        if (obstacle := _obstacle(episode)) is not None:
            if len(entries) == 1 or not episode.incident:
                raise ValueError(f"Episode {episode.episode_id} cannot be replayed. {obstacle}")
            yield {**_identity(episodes, entry, episode), **_NOT_REPLAYED, "advice": obstacle}
            continue
        recipe, fix = _recipe(entry, episode, options)
        mismatch, filmed = check(episode, recipe, film)
        found = mismatch.first(options.skip_infos)
        cause = None
        if found is not None:
            cause = "infos"
            if mismatch.course:
                cause = _diagnose(episodes, entry, episode, recipe, mismatch.course)
        advice = {**_CAUSES, **(_INCIDENT_CAUSES if episode.incident else {})}.get(cause or "")
        yield {
            **_identity(episodes, entry, episode),
            "confirmed": found is None,
            "difference": found
            and {
                "step": found.step,
                "field": found.field,
                "recorded": found.one,
                "replayed": found.other,
            },
            "cause": cause,
            "advice": advice and advice.format(keys=listing(mismatch.info_keys), fix=fix).strip(),
            "video": filmed,
        }


def debug(episodes: Episodes, entry: Entry, options: Options) -> None:
    """Opens the debugger where the env raises, or else inside its last reset or step."""
    episode = episodes.load_one(entry)
    recipe, _ = _recipe(entry, episode, options)
    last = playback.last_step(episode)
    with contextlib.closing(recipe.build(episode)) as env:
        try:
            for t in range(last + 1):
                if t == last and episode.error is None:
                    _break_in(getattr(env, "unwrapped", env), "step" if t else "reset")
                playback.play_step(episode, env, t)
        except bdb.BdbQuit:
            pass
        except Exception as error:
            traceback.print_exception(error)
            pdb.post_mortem(error.__traceback__)
        else:
            if episode.error is not None:
                print("The env did not raise, so there is no place to open the debugger at.")


def _break_in(env: object, method: str) -> None:
    original = getattr(env, method)

    def stopping(*args: object, **kwargs: object) -> object:
        # `runcall` returns None if the user quits.
        if (result := pdb.runcall(original, *args, **kwargs)) is None:
            raise bdb.BdbQuit
        return result

    setattr(env, method, stopping)


def _obstacle(episode: Episode) -> str | None:
    """Why the record is not enough to play the episode again."""
    recorded_field(episode, "actions")
    if num_dropped(episode, "actions"):
        return "It was so long that even its first actions had to be dropped."
    if episode.seed is not None or episode.rng_state:
        return None
    if episode.incident:
        return (
            "It has no seed, and its env's generator could not be read: the env is natively "
            "vectorised, or has no np_random."
        )
    return (
        "It has no seed. That takes RecordEvaluation(seed=...) other than None, and no natively "
        "vectorised env."
    )


def _identity(episodes: Episodes, entry: Entry, episode: Episode) -> dict[str, Any]:
    names = ("iteration", "index", "seed", "episode_id")
    return {
        "trial": episodes.trial_of(entry),
        **{name: getattr(episode, name) for name in names},
        "incident": episode.incident and headline(episode),
    }


def _recipe(entry: Entry, episode: Episode, options: Options) -> tuple[Recipe, str]:
    """Returns how to build the env, and what to try if that does not give the recorded one."""
    kept = envs.kept_env(episode, entry.file)
    fix = "Name the env with --env module:factory, and its config with --env-config."
    if kept is not None and options.trust:
        recipe = envs.trusted_recipe(kept)
        if options.env is not None:
            recipe = dataclasses.replace(recipe, env=envs.named_recipe(options.env, {}).env)
        if options.env_config is not None:
            return dataclasses.replace(
                recipe, env_config=options.env_config
            ), "Leave out --env-config."
        return recipe, ""
    if kept is not None:
        fix = f"If you trust this run's files, build its own env with: {options.command} --trust"
    elif options.trust:
        fix = f"The run kept no env, as under an output_dir unless `fields` has env_config. {fix}"
    if options.env is None:
        return envs.recorded_recipe(episode, options.env_config, fix), fix
    given = options.env_config
    return envs.named_recipe(
        options.env, (episode.env_config or {}) if given is None else given
    ), fix


def check(episode: Episode, recipe: Recipe, film: video.Film | None) -> tuple[Mismatch, str | None]:
    """Also returns what a video shows, if one was written."""
    # A fresh env each, or one that leaks state between episodes would pass.
    expected = playback.recorded_steps(episode)
    if film is None:
        with contextlib.closing(recipe.build(episode)) as env:
            return playback.compare(expected, playback.play(episode, env)), None
    with (
        contextlib.closing(video.build_to_film(recipe, episode)) as env,
        film(env, lambda: mismatch.course is None) as camera,
    ):
        mismatch = playback.compare(expected, playback.play(episode, env, camera))
    shows = "observations" if camera.films_observations else "rendered"
    return mismatch, None if mismatch.course else shows


def _diagnose(
    episodes: Episodes, entry: Entry, episode: Episode, recipe: Recipe, found: Difference
) -> str:
    with contextlib.closing(recipe.build(episode)) as env:
        on_new_env = list(playback.play(episode, env))
    with contextlib.closing(recipe.build(episode)) as env:

        def differs() -> bool:
            return bool(playback.compare(iter(on_new_env), playback.play(episode, env)).course)

        if differs():
            return "randomness"
        if (same_config := recipe.is_of(episode)) is False:
            return "config"
        if differs():
            return "state"
    # Some state shows only after the very episodes that came before.
    with contextlib.closing(recipe.build(episode)) as env:
        for earlier in episodes.load(episodes.before(entry)[-_NUM_EARLIER:]):
            if (earlier.runner, earlier.env_index) == (episode.runner, episode.env_index):
                list(playback.play(earlier, env))
        if differs():
            return "state"
    if found.field == "env" and found.other == playback.NO_EXCEPTION:
        return "no exception"
    return "unknown" if same_config or episode.env_config is not None else "unknown config"


def describe(rows: list[dict[str, Any]], num_picked: int, video_path: str | None) -> str:
    lines = [_describe_row(row) for row in rows]
    lines.append(f"{sum(row['confirmed'] for row in rows)} of {num_picked} episodes confirmed.")
    lines += dict.fromkeys(text.cell(row["advice"]) for row in rows if row["advice"])
    if video_path is not None:
        shows = rows[0]["video"] if rows else None
        note = " The env cannot render, so it shows the observations." * (shows == "observations")
        lines.append(
            f"Wrote {video_path}.{note}" if shows else "No video: it would not show what happened."
        )
    return "\n".join(lines)


def _describe_row(row: dict[str, Any]) -> str:
    which = f"id {text.cell(row['episode_id'])[:8]}" if row["incident"] else f"seed {row['seed']}"
    name = f"{text.cell(row['trial'])}, iteration {row['iteration']}, {which}"
    if row["confirmed"]:
        return f"{name}: confirmed" + (f": {text.cell(row['incident'])}" if row["incident"] else "")
    if (found := row["difference"]) is None:
        return f"{name}: cannot be replayed"
    where = f"step {found['step']}, in {text.cell(found['field'])}"
    recorded, replayed = text.cell(found["recorded"]), text.cell(found["replayed"])
    return f"{name}: differs at {where}: recorded {recorded}, replayed {replayed}"
