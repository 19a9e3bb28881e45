"""Plays recorded seeds and actions again, checks that the env does what it did, and if not, why."""

import bdb
import contextlib
import dataclasses
import functools
import pdb
import traceback
from dataclasses import dataclass
from typing import Any

from rllib_tools.analysis import text
from rllib_tools.analysis.difference import Difference
from rllib_tools.analysis.query.picking import Episodes
from rllib_tools.analysis.replay import env_keys, envs, playback, video
from rllib_tools.analysis.replay.envs import Options, Recipe
from rllib_tools.analysis.replay.playback import Mismatch
from rllib_tools.episodes import incidents
from rllib_tools.episodes.episode import Episode, num_dropped, recorded_field
from rllib_tools.episodes.incidents import headline
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.episodes.reading.files import EpisodeFile
from rllib_tools.support import env_config
from rllib_tools.support.arguments import listing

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


@dataclass(frozen=True)
class EpisodeReplay:
    """How the replay of one episode went.

    Attributes:
        incident: What went wrong in the episode, if it is an incident.
        cause, advice: Why it is not confirmed, and what to do. For a segfault, the env's line.
        video: What its video shows, "rendered" or "observations", if one was made.
    """

    trial: str
    iteration: int | None
    index: int | None
    seed: int | None
    episode_id: str | None
    incident: str | None
    confirmed: bool = False
    difference: Difference | None = None
    cause: str | None = None
    advice: str | None = None
    video: str | None = None

    @classmethod
    def of(cls, trial: str, episode: Episode) -> "EpisodeReplay":
        incident = headline(episode) if episode.incident else None
        place = episode.iteration, episode.index, episode.seed, episode.episode_id
        return cls(trial, *place, incident)

    def __str__(self) -> str:
        which = f"id {text.cell(self.episode_id)[:8]}" if self.incident else f"seed {self.seed}"
        name = f"{text.cell(self.trial)}, iteration {self.iteration}, {which}"
        if self.confirmed and self.incident:
            return f"{name}: confirmed: {text.cell(self.incident)}"
        if self.confirmed:
            return f"{name}: confirmed"
        found = self.difference
        if found is None:
            return f"{name}: cannot be replayed"
        return (
            f"{name}: differs at step {found.step}, in {text.cell(found.field)}: recorded "
            f"{text.cell(found.recorded)}, replayed {text.cell(found.replayed)}"
        )


@dataclass(frozen=True, repr=False)
class Replay:
    """The replays of some episodes. It prints as the command does.

    Attributes:
        num_picked: More than there are `episodes` if some could not be read.
        video_path: Where a video was asked for.
    """

    episodes: tuple[EpisodeReplay, ...]
    num_picked: int
    video_path: str | None

    @property
    def num_confirmed(self) -> int:
        return sum(episode.confirmed for episode in self.episodes)

    @property
    def exit_status(self) -> int:
        return 0 if self.num_confirmed == self.num_picked else 1

    def to_dict(self) -> list[dict[str, Any]]:
        """What `replay --json` prints, which is a list with a dict for each episode."""
        return list(map(dataclasses.asdict, self.episodes))

    def __repr__(self) -> str:
        lines = list(map(str, self.episodes))
        lines.append(f"{self.num_confirmed} of {self.num_picked} episodes confirmed.")
        lines += dict.fromkeys(text.cell(each.advice) for each in self.episodes if each.advice)
        if self.video_path is not None:
            shows = self.episodes[0].video if self.episodes else None
            why = " The env cannot render, so it shows the observations."
            wrote = f"Wrote {self.video_path}.{why if shows == 'observations' else ''}"
            lines.append(wrote if shows else "No video: it would not show what happened.")
        return "\n".join(lines)


def replay_all(
    episodes: Episodes, entries: list[Entry], options: Options, film: video.Film | None = None
) -> Replay:
    """Replays each episode on a new env. `film` takes the frames, in place of a video's file."""
    if options.video:
        film = functools.partial(video.filming, options.video)
    if film:
        if len(entries) > 1:
            raise ValueError(
                f"A video is of one episode, and {len(entries)} fit. Add --best or --id."
            )
        video.prepare_rendering()
    replayed = []
    for entry, episode in episodes.loader.load(entries, "Replaying"):
        why_not = obstacle(episode)
        if why_not is None:
            recipe, fix = choose_recipe(episode, entry.file, options)
            one = replay_one(episodes, entry, episode, recipe, fix, options.skip_infos, film)
            replayed.append(one)
        elif len(entries) > 1 and episode.incident:  # the other incidents may still be replayed
            blank = EpisodeReplay.of(episodes.trial_of(entry), episode)
            replayed.append(dataclasses.replace(blank, cause="not replayable", advice=why_not))
        else:
            raise ValueError(f"Episode {episode.episode_id} cannot be replayed. {why_not}")
    return Replay(tuple(replayed), len(entries), options.video)


def choose_recipe(episode: Episode, file: EpisodeFile, options: Options) -> tuple[Recipe, str]:
    """Returns how to build the env with `--env-config`, and what to try if an episode differs."""
    own, fix = envs.own_recipe(episode, file, options)
    recipe = own.with_values(options.env_config)
    if options.env_config and not recipe.is_of(episode):
        env_keys.refuse_unread([recipe], env_config.new_paths(options.env_config, [own.env_config]))
    return recipe, fix


def replay_one(
    episodes: Episodes,
    entry: Entry,
    episode: Episode,
    recipe: Recipe,
    fix: str,
    skip_infos: bool,
    film: video.Film | None = None,
) -> EpisodeReplay:
    """Replays one episode, and finds the cause if it differs. `fix` says how to name its env."""
    blank = EpisodeReplay.of(episodes.trial_of(entry), episode)
    if incidents.ended_its_process(episode):
        crash = playback.play_in_another_process(episode, recipe)
        if crash is not None:
            return _after_crash(blank, episode, *crash, skip_infos)
    mismatch, filmed = check(episode, recipe, film)
    found = mismatch.first(skip_infos)
    if found is None:
        return dataclasses.replace(blank, confirmed=True, video=filmed)
    cause = "infos"
    if mismatch.course is not None:
        cause = _diagnose(episodes, entry, episode, recipe, mismatch.course)
    advice = _CAUSES | _INCIDENT_CAUSES if episode.incident else _CAUSES
    told = advice[cause].format(keys=listing(mismatch.info_keys), fix=fix).strip()
    return dataclasses.replace(blank, difference=found, cause=cause, advice=told, video=filmed)


def _after_crash(
    blank: EpisodeReplay, episode: Episode, steps: list[playback.Step], where: str, skip_infos: bool
) -> EpisodeReplay:
    played: list[playback.Step] = [*steps, {"env": "the end of its process"}]
    recorded = list(playback.recorded_steps(episode))
    recorded[-1] = played[-1]
    found = playback.compare(iter(recorded), iter(played)).first(skip_infos)
    advice = f"The env ended its process at step {len(steps)}: {where}"
    if found is None:
        return dataclasses.replace(blank, confirmed=True, advice=advice)
    return dataclasses.replace(blank, difference=found, cause="unknown", advice=advice)


def debug(episodes: Episodes, entry: Entry, options: Options) -> None:
    """Opens the debugger where the env raises, or else inside its last reset or step."""
    episode = episodes.load_one(entry)
    recipe, _ = choose_recipe(episode, entry.file, options)
    last = playback.last_step(episode)
    with contextlib.closing(recipe.build(episode)) as env:
        try:
            for t in range(last + 1):
                if t == last and episode.error is None:
                    _break_in(getattr(env, "unwrapped", env), "step" if t else "reset")
                playback.play_step(episode, env, t)
        except bdb.BdbQuit:
            pass
        except (Exception, SystemExit) as error:
            traceback.print_exception(error)
            pdb.post_mortem(error.__traceback__)
        else:
            if episode.error is not None:
                print("The env did not raise, so there is no place to open the debugger at.")


def _break_in(env: object, method: str) -> None:
    original = getattr(env, method)

    def stopping(*args: object, **kwargs: object) -> object:
        result = pdb.runcall(original, *args, **kwargs)
        if result is None:  # the user has quit
            raise bdb.BdbQuit
        return result

    setattr(env, method, stopping)


def obstacle(episode: Episode) -> str | None:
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


def check(episode: Episode, recipe: Recipe, film: video.Film | None) -> tuple[Mismatch, str | None]:
    """Replays one episode. Returns how it differs, and what its video shows if one was made."""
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
    if mismatch.course is not None:
        return mismatch, None
    return mismatch, "observations" if camera.films_observations else "rendered"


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
        same_config = recipe.is_of(episode)
        if same_config is False:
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
    if episode.incident and found.field == "env" and found.replayed == playback.NO_EXCEPTION:
        return "no exception"
    return "unknown" if same_config or episode.env_config is not None else "unknown config"
