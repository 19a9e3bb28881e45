"""Writes episodes as a Minari dataset."""

import contextlib
import itertools
import os
import re
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from rllib_tools.analysis.export.agents import agent_views
from rllib_tools.analysis.query.picking import Episodes
from rllib_tools.analysis.replay import playback
from rllib_tools.episodes.codec.fingerprint import env_digest
from rllib_tools.episodes.codec.record import SUMMARY
from rllib_tools.episodes.episode import Episode, is_unfinished
from rllib_tools.episodes.naming import segment
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.episodes.spaces import build_space, describe_space
from rllib_tools.episodes.stacking import as_float
from rllib_tools.support.arguments import listing
from rllib_tools.support.imports import need

_ROOT_VARIABLE = "MINARI_DATASETS_PATH"
_LEFT_OUT = "Left out, in at least one episode, since Minari needs one kind of value at each step"
_NOT_AT_RESET = "Without a row for the reset, which lacks them, and so in line with the rewards"
_UNSEEN = "The last one is repeated where the agent got none after its last action"


def dataset_folder(name: str) -> Path:
    """The folder in which Minari looks for a dataset. Raises if the name is not valid, or taken."""
    need("h5py", "minari")
    minari = need("minari", "minari")
    if not re.fullmatch(r"([\w-]+/)*[\w-]+-v\d+", name):
        raise ValueError(f"For Minari, -o is a name such as rover/best-v0, not {name!r}.")
    folder: Path = minari.storage.get_dataset_path(name)
    if folder.exists():
        raise ValueError(f"{folder} exists. Give -o another name or version.")
    return folder


def export_minari(
    episodes: Episodes, entries: list[Entry], name: str, agent: str | None
) -> tuple[int, list[str]]:
    """Writes the dataset, and returns its number of steps and notes on what it lacks."""
    folder, minari = dataset_folder(name), need("minari", "minari")
    views = agent_views(episodes, entries, agent)
    first = next(views, None)
    if first is None:
        raise ValueError("None of these episodes could be read, or has a step.")
    converter = _Converter(first)
    buffers = (
        minari.data_collector.EpisodeBuffer(**converter.fields(episode))
        for episode in itertools.chain([first], views)
    )
    notes = []
    with contextlib.ExitStack() as stack:
        try:
            envs = episodes.load(entries, parts=SUMMARY)
            if len({(each.env_id, each.env_digest) for each in envs}) > 1:
                raise _NoEnvError("the episodes are of several envs or configs")
            env = stack.enter_context(_proven_env(first))
        except _NoEnvError as reason:
            env = None
            notes.append(f"It names no env for `recover_environment`, because {reason}.")
        draft = stack.enter_context(_hidden_root(minari.storage.get_dataset_path()))
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", ".* is (set to )?None")  # of an author and the like
        dataset = minari.create_dataset_from_buffers(
            name,
            buffers,
            env=env,
            observation_space=converter.observation_space,
            action_space=converter.action_space,
            description=f"Episodes of {first.env_id}, recorded with rllib_tools.",
            # The other format loses steps, and JPEG changes images.
            data_format="hdf5",
            jpeg_encoding=False,
        )
        count: int = dataset.total_steps
        folder.parent.mkdir(parents=True, exist_ok=True)
        (draft / name).rename(folder)
    namespace = name.rpartition("/")[0]
    if namespace and namespace not in minari.namespace.list_local_namespaces():
        minari.namespace.create_namespace(namespace)
    for space in (converter.observation_space, converter.action_space):
        stored = minari.serialization.deserialize_space(minari.serialization.serialize_space(space))
        if stored != space:
            notes.append(f"Minari cannot hold the space {space} exactly, and gives it as {stored}.")
    notes += [f"{note}: {listing(names)}." for note, names in converter.notes.items()]
    return count, notes


@contextlib.contextmanager
def _hidden_root(root: Path) -> Iterator[Path]:
    """Has Minari write elsewhere, since what a failed write leaves would block the name."""
    before = os.environ.get(_ROOT_VARIABLE)
    with tempfile.TemporaryDirectory(prefix=".", dir=root) as draft:
        os.environ[_ROOT_VARIABLE] = draft
        try:
            yield Path(draft)
        finally:
            del os.environ[_ROOT_VARIABLE]
            if before is not None:
                os.environ[_ROOT_VARIABLE] = before


class _Converter:
    """Turns episodes into the fields of Minari's `EpisodeBuffer`."""

    def __init__(self, first: Episode) -> None:
        if not first.spaces or not all(first.spaces.values()):
            raise ValueError("Minari needs the env's spaces, and the record has none.")
        self._spaces = first.spaces
        self.observation_space = build_space(first.spaces["observation"])
        self.action_space = build_space(first.spaces["action"])
        # For each note, the names of the series that it is about.
        self.notes: dict[str, dict[str, None]] = defaultdict(dict)

    def fields(self, episode: Episode) -> dict[str, Any]:
        if episode.spaces != self._spaces:
            raise ValueError("The episodes' spaces differ. Pick those of one env, with --trial.")
        observations = episode.observations
        if observations[-1] is None:
            observations = [*observations[:-1], observations[-2]]
            self.notes[_UNSEEN]["obs"] = None
        is_last = np.arange(episode.length) == episode.length - 1
        rewards = episode.rewards
        if not (isinstance(rewards, np.ndarray) and rewards.ndim == 1):
            rewards = np.array([as_float(reward) for reward in rewards])
        return {
            "seed": episode.seed,
            "observations": _by_space(observations, self.observation_space),
            "actions": _by_space(episode.actions, self.action_space),
            "rewards": rewards,
            "terminations": is_last & episode.terminated,
            "truncations": is_last & is_unfinished(episode),
            "infos": None if episode.infos is None else self._infos(episode.infos, "info"),
        }

    def _infos(self, steps: Sequence[Any], path: str) -> dict[str, Any]:
        steps = [step if isinstance(step, dict) else {} for step in steps]
        columns = {}
        for key in {key: None for step in steps for key in step}:
            name = f"{path}/{segment(key)}"
            values = [step[key] for step in steps if key in step]
            column: Any = None
            if _is_key(key) and all(isinstance(value, dict) for value in values):
                column = self._infos([step.get(key) for step in steps], name)
            elif _is_key(key) and all(key in step for step in steps[1:]):
                column = _uniform(values)
                if column is not None and key not in steps[0]:
                    self.notes[_NOT_AT_RESET][name] = None
            if column is None:
                self.notes[_LEFT_OUT][name] = None
            else:
                columns[key] = column
        return columns


def _by_space(steps: Any, space: spaces.Space[Any]) -> Any:
    if isinstance(space, spaces.Dict):
        if not all(map(_is_key, space.spaces)):
            raise ValueError(f"Minari cannot hold one of the keys {listing(space.spaces)}.")
        named = [{str(key): part for key, part in step.items()} for step in steps]
        return {key: _by_space([step[key] for step in named], part) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_by_space([step[i] for step in steps], part) for i, part in enumerate(space))
    if isinstance(steps, np.ndarray) and steps.dtype.kind != "U":
        return steps
    column = _uniform(steps)
    if column is None:
        raise ValueError(f"Minari cannot hold what the env gave for its space {space}.")
    return column


def _is_key(key: object) -> bool:
    """Whether it can name something in an HDF5 file."""
    return isinstance(key, str) and key not in ("", ".") and "/" not in key and key.isprintable()


def _uniform(values: Sequence[Any]) -> np.ndarray | list[str] | None:
    """The values as one column, or None if they make none.

    All must be text, or all numbers of one shape that one dtype holds exactly.
    """
    if all(isinstance(value, str) for value in values):
        if re.search("[\0\ud800-\udfff]", "".join(values)):  # HDF5 cannot hold these
            return None
        return [str(value) for value in values]
    try:
        column = np.array(values)
    except ValueError:
        return None
    if column.dtype.kind not in "biuf" or not column.size:
        return None
    # Floats beside a large int may have rounded it.
    pairs = zip(values, column, strict=True)
    return None if any(type(v) is int and v != kept.item() for v, kept in pairs) else column


class _NoEnvError(Exception):
    """Says why no env can be named."""


@contextlib.contextmanager
def _proven_env(episode: Episode) -> Iterator[gymnasium.Env[Any, Any]]:
    """Makes the registered env that an episode names, and raises unless it replays that episode.

    The name alone proves nothing: the run may have wrapped the env, or registered its own under it.
    """
    # A record may not make us import anything, nor open what a text in its config names.
    name, config = episode.env_id or "", episode.env_config or {}
    if ":" in name or name not in gymnasium.registry:
        raise _NoEnvError(f"{episode.env_id} is not a registered Gymnasium id")
    if not all(type(value) in (bool, int, float, type(None)) for value in config.values()):
        raise _NoEnvError("its env_config holds more than numbers")
    if episode.env_digest not in (None, env_digest(name, config)):
        raise _NoEnvError("the run had an env_config, which `fields` did not name")
    try:
        env = gymnasium.make(name, **config)
    except Exception as error:
        raise _NoEnvError(f"it cannot be built here: {error!r}") from error
    with contextlib.closing(env):
        own = {"observation": env.observation_space, "action": env.action_space}
        if episode.spaces != {kind: describe_space(space) for kind, space in own.items()}:
            raise _NoEnvError(f"{name} has other spaces than the run's env")
        mismatch = playback.compare(playback.recorded_steps(episode), playback.play(episode, env))
        if mismatch.course is not None:
            raise _NoEnvError(f"{name} does not replay the first episode")
        yield env
