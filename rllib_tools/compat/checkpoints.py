"""The layout of RLlib's checkpoints, which is no public API, read file by file.

RLlib's own loaders skip what is absent, need an Algorithm, and cannot rebuild what several learners
saved. These functions raise `NotWholeError` for any file that they need and cannot read.
"""

import dataclasses
import json
import math
import pickle
import posixpath
import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, cast

from gymnasium import Space
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.connectors.connector_pipeline_v2 import ConnectorPipelineV2
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModuleSpec
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.torch.torch_rl_module import TorchDDPRLModule

from rllib_tools.compat import pickles
from rllib_tools.compat.types import State

METADATA = "rllib_checkpoint.json"
MODULES = "learner_group/learner/rl_module"
_CONSTRUCTOR = "class_and_ctor_args.pkl"
_STATE_NAMES = ("algorithm_state", "module_state", "state")
_ENV_STEPS = "env_runners--num_env_steps_sampled_lifetime"
_OFFLINE_STEPS = "learners--__all_modules__--num_env_steps_trained_lifetime"
_RETURN = "env_runners--episode_return_mean"


class NotWholeError(ValueError):
    """A part of a checkpoint is absent or cut short. The text says which."""


class Constructor(NamedTuple):
    """A class, with the arguments from which a saved object of it was built."""

    kind: Any
    args: Sequence[Any]
    kwargs: dict[str, Any]


class SavedConnector(NamedTuple):
    """A connector of a saved pipeline. `path` is the pipeline's name, and then class names."""

    path: tuple[str, ...]
    constructor: Constructor


class CheckpointFiles:
    """The files of one checkpoint of an Algorithm. Reading them runs the code in their pickles.

    Args:
        names: The path of each file within the checkpoint.
        read: Returns the bytes of one of those.
    """

    def __init__(self, names: Sequence[str], read: Callable[[str], bytes]) -> None:
        self._names = set(names)
        self._read = read

    def metadata(self) -> dict[str, Any]:
        """What rllib_checkpoint.json holds, such as `ray_version`."""
        found: dict[str, Any] = self._parse(METADATA, json.loads, ValueError)
        return found

    def is_of_old_api_stack(self) -> bool:
        """Whether it holds policies in place of modules."""
        return str(self.metadata().get("checkpoint_version")).startswith(("0", "1"))

    def config(self) -> AlgorithmConfig:
        """Training's config."""
        state = self._constructor("").args[0]
        # Up to Ray 2.49 this was stored in capitals, which later runners refuse.
        if isinstance(state.get("gym_env_vectorize_mode"), str):
            state["gym_env_vectorize_mode"] = state["gym_env_vectorize_mode"].lower()
        config: AlgorithmConfig = AlgorithmConfig.from_state(state)
        return config

    def module_spec(self) -> MultiRLModuleSpec:
        """The modules that the learner had. `add_module` can leave the config's spec wrong."""
        kind, _, kwargs = self._constructor(MODULES)
        specs: dict[str, RLModuleSpec] = dict(kwargs["rl_module_specs"])
        for name, spec in specs.items():
            # With several learners the spec names torch's wrapper, and only the folder the module.
            if spec.module_class is TorchDDPRLModule:
                module_class = self._constructor(f"{MODULES}/{name}").kind
                specs[name] = dataclasses.replace(spec, module_class=module_class)
        return MultiRLModuleSpec(
            multi_rl_module_class=kind,
            rl_module_specs=specs,
            model_config=kwargs.get("model_config"),
        )

    def env_spaces(self) -> tuple[Space[Any], Space[Any]]:
        """The observation and action space of training's env, by agent if there are several."""
        observations, actions = self._constructor(self.folder_of(["env_to_module_connector"])).args
        return observations, actions

    def connectors(self, pipeline: str) -> Iterator[SavedConnector]:
        """Yields the connectors that one of training's pipelines had."""
        return _leaves((pipeline,), self._constructor(self.folder_of([pipeline])))

    def folder_of(self, connector_path: Sequence[str]) -> str:
        """Where a pipeline or connector is saved. Without a local runner, that is at the top."""
        path = "/".join(connector_path)
        return path if self.has_folder(connector_path[0]) else f"env_runner/{path}"

    def has_folder(self, folder: str) -> bool:
        return any(name.startswith(f"{folder}/") for name in self._names)

    def state(self, folder: str = "") -> State:
        """The state in one folder, without that of the components in its subfolders."""
        for name in _STATE_NAMES:
            stem = posixpath.join(folder, name)
            if f"{stem}.msgpack" in self._names:
                return dict(self._parse(f"{stem}.msgpack", _unpack, ValueError))
            if f"{stem}.pkl" in self._names:
                return dict(self._unpickle(f"{stem}.pkl"))
        missing = f"the state in {folder}/" if folder else "algorithm_state.pkl"
        raise NotWholeError(f"it lacks {missing}")

    def whole_state(self, folder: str) -> State:
        """The state in a folder, with that of its components."""
        state = self.state(folder)
        for name in self._names:
            inner, file = posixpath.split(name)
            parent, component = posixpath.split(inner)
            if parent == folder and file == _CONSTRUCTOR:
                state[component] = self.whole_state(inner)
        return state

    def _constructor(self, folder: str) -> Constructor:
        stored = self._unpickle(posixpath.join(folder, _CONSTRUCTOR))
        return Constructor(stored["class"], *stored["ctor_args_and_kwargs"])

    def _unpickle(self, name: str) -> Any:
        return self._parse(name, pickles.loads, EOFError, pickle.UnpicklingError)

    def _parse(self, name: str, parse: Callable[[bytes], Any], *if_cut: type[Exception]) -> Any:
        if name not in self._names:
            raise NotWholeError(f"it lacks {name}")
        data = self._read(name)
        try:
            return parse(data)
        except if_cut as error:
            raise NotWholeError(f"its {name} is cut short or damaged") from error


def specs_of(module_spec: MultiRLModuleSpec) -> dict[str, RLModuleSpec]:
    return cast(dict[str, RLModuleSpec], module_spec.rl_module_specs)


def env_steps(algorithm_state: State, *, offline: bool) -> int:
    """The env steps that training had taken."""
    stats = _stats(algorithm_state, _OFFLINE_STEPS if offline else _ENV_STEPS)
    if "lifetime_sum" in stats:
        return int(stats["lifetime_sum"])
    return int(sum(stats.get("values", ())))  # up to Ray 2.52


def training_return(algorithm_state: State) -> float | None:
    """The mean return that training last reported. A restored logger would give NaN for it."""
    stats = _stats(algorithm_state, _RETURN)
    latest = stats.get("latest_merged") or stats.get("values")  # the second up to Ray 2.52
    known = [float(value) for value in latest or () if math.isfinite(value)]
    return statistics.fmean(known) if known else None


def _stats(algorithm_state: State, key: str) -> dict[str, Any]:
    return dict(algorithm_state.get("metrics_logger", {}).get("stats", {}).get(key, {}))


def _leaves(path: tuple[str, ...], pipeline: Constructor) -> Iterator[SavedConnector]:
    for stored in pipeline.kwargs["connectors"]:
        constructor = Constructor(*stored)
        own_path = (*path, constructor.kind.__name__)
        if issubclass(constructor.kind, ConnectorPipelineV2):
            yield from _leaves(own_path, constructor)
        else:
            yield SavedConnector(own_path, constructor)


def _unpack(data: bytes) -> Any:
    # RLlib's `try_import_msgpack` patches msgpack for the whole process, after which Ray garbles
    # the arrays that it sends to runners.
    try:
        import msgpack_numpy
    except ImportError as error:
        raise ImportError("To read a checkpoint in msgpack: pip install msgpack-numpy") from error
    return msgpack_numpy.unpackb(data, strict_map_key=False)
