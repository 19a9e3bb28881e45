"""Episodes as a dataset of Minari's."""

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

import numpy as np
from gymnasium import spaces

from rllib_tools.analysis.export.agents import agent_views
from rllib_tools.analysis.query.picking import Episodes
from rllib_tools.episodes.episode import Episode
from rllib_tools.episodes.naming import segment
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.episodes.spaces import build_space
from rllib_tools.episodes.stacking import as_float
from rllib_tools.support.checks import listing
from rllib_tools.support.imports import need

_ROOT_VARIABLE = "MINARI_DATASETS_PATH"
_LEFT_OUT = "Left out, in at least one episode, since Minari needs one kind of value at each step"
_NOT_AT_RESET = "Without a row for the reset, which lacks them, and so in line with the rewards"
_UNSEEN = "The last one is repeated where the agent got none after its last action"


def dataset_folder(name: str) -> Path:
    """Where Minari looks for it. Raises if the name is not valid, or is taken."""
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
    """Returns the number of steps, and what was not written as it is."""
    folder, minari = dataset_folder(name), need("minari", "minari")
    views = agent_views(episodes, entries, agent)
    if (first := next(views, None)) is None:
        raise ValueError("None of these episodes could be read, or has a step.")
    converter = _Converter(first)
    buffers = (
        minari.data_collector.EpisodeBuffer(**converter.fields(episode))
        for episode in itertools.chain([first], views)
    )
    with _hidden_root(minari.storage.get_dataset_path()) as draft, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* is (set to )?None")  # of an author and the like
        count: int = minari.create_dataset_from_buffers(
            name,
            buffers,
            observation_space=converter.observation_space,
            action_space=converter.action_space,
            description=f"Episodes of {first.env_id}, recorded with rllib_tools.",
            # The other format loses steps, and JPEG changes images.
            data_format="hdf5",
            jpeg_encoding=False,
        ).total_steps
        folder.parent.mkdir(parents=True, exist_ok=True)
        (draft / name).rename(folder)
    namespace = name.rpartition("/")[0]
    if namespace and namespace not in minari.namespace.list_local_namespaces():
        minari.namespace.create_namespace(namespace)
    return count, [f"{note}: {listing(names)}." for note, names in converter.notes.items()]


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
    """Attributes:
    notes: By what is to be said, the series of which it holds.
    """

    def __init__(self, first: Episode) -> None:
        if not first.spaces or not all(first.spaces.values()):
            raise ValueError("Minari needs the env's spaces, and the record has none.")
        self._spaces = first.spaces
        self.observation_space = build_space(first.spaces["observation"])
        self.action_space = build_space(first.spaces["action"])
        self.notes: dict[str, dict[str, None]] = defaultdict(dict)

    def fields(self, episode: Episode) -> dict[str, Any]:
        if episode.spaces != self._spaces:
            raise ValueError("The episodes' spaces differ. Pick those of one env, with --trial.")
        observations = episode.observations
        if observations[-1] is None:
            observations = [*observations[:-1], observations[-2]]
            self.notes[_UNSEEN]["obs"] = None
        last = np.arange(episode.length) == episode.length - 1
        rewards = episode.rewards
        is_plain = isinstance(rewards, np.ndarray) and rewards.ndim == 1
        return {
            "seed": episode.seed,
            "observations": _by_space(observations, self.observation_space),
            "actions": _by_space(episode.actions, self.action_space),
            "rewards": rewards if is_plain else np.array(list(map(as_float, rewards))),
            "terminations": last & episode.terminated,
            "truncations": last & (episode.truncated or episode.ending == "cut"),
            "infos": None if episode.infos is None else self._infos(episode.infos, "info"),
        }

    def _infos(self, steps: Sequence[Any], path: str) -> dict[str, Any]:
        steps = [step if isinstance(step, dict) else {} for step in steps]
        columns = {}
        for key in {key: None for step in steps for key in step}:
            name, values = f"{path}/{segment(key)}", [step[key] for step in steps if key in step]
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
    column = steps if isinstance(steps, np.ndarray) and steps.dtype.kind != "U" else _uniform(steps)
    if column is None:
        raise ValueError(f"Minari cannot hold what the env gave for its space {space}.")
    return column


def _is_key(key: object) -> bool:
    """Whether it can name something in an HDF5 file."""
    return isinstance(key, str) and key not in ("", ".") and "/" not in key and key.isprintable()


def _uniform(values: Sequence[Any]) -> np.ndarray | list[str] | None:
    """None unless all are text, or all are numbers of one shape that one dtype holds exactly."""
    if all(isinstance(value, str) for value in values):
        return None if re.search("[\0\ud800-\udfff]", "".join(values)) else list(map(str, values))
    try:
        column = np.array(values)
    except ValueError:
        return None
    if column.dtype.kind not in "biuf" or not column.size:
        return None
    rounded = (
        v for v, kept in zip(values, column, strict=True) if type(v) is int and v != kept.item()
    )
    return None if any(rounded) else column
