"""Reads a checkpoint's config and policy, with no Algorithm and no Ray instance."""

import contextlib
import inspect
import pickle
from collections.abc import Callable, Iterator, Mapping
from typing import Any, cast

import gymnasium
import ray
from gymnasium import spaces
from ray import tune
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.core import COMPONENT_ENV_RUNNER, COMPONENT_METRICS_LOGGER
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModule
from ray.rllib.env.env_runner import EnvRunner
from ray.rllib.utils.checkpoints import try_import_msgpack
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger

from rllib_tools.compat import private
from rllib_tools.compat.types import Runner, State
from rllib_tools.episodes.codec.fingerprint import fingerprint
from rllib_tools.evaluation.checkpoints.finding import CheckpointFolder
from rllib_tools.evaluation.policy import connectors
from rllib_tools.evaluation.policy.policy_state import PolicyState
from rllib_tools.output.folder import Folder
from rllib_tools.runtime.lifecycle import STATE_KEY
from rllib_tools.runtime.run import env_steps_in
from rllib_tools.support import imports
from rllib_tools.support.log import logger

Env = str | Callable[..., object]
# What `evaluate_checkpoint` needs and RLlib does not save, is under this key of a checkpoint.
SAVED_KEY = "evaluation"


class Checkpoint:
    """Loading one runs the code in its pickles."""

    def __init__(self, found: CheckpointFolder) -> None:
        self._found = found
        self.folder = found.folder
        with _loading(found):
            stored = pickle.loads(self.folder.read("class_and_ctor_args.pkl"))
            (given, *_), _ = stored["ctor_args_and_kwargs"]
            self._config: AlgorithmConfig = AlgorithmConfig.from_state(given)
            self._state = _read_state(self.folder, "algorithm_state")
            self._modules = MultiRLModule.from_checkpoint(
                (self.folder / "learner_group/learner/rl_module").path, self.folder.filesystem
            )
            metrics = MetricsLogger(root=True)
            metrics.set_state(self._state[COMPONENT_METRICS_LOGGER])
        self.iteration: int = self._state["training_iteration"]
        self.env_steps = env_steps_in(metrics, offline=not self._config.is_online)
        self._ours: State = self._state.get(STATE_KEY, {}).get(SAVED_KEY, {})

    @property
    def env_config(self) -> Mapping[str, object]:
        return cast(AlgorithmConfig, self._config.get_evaluation_config_object()).env_config

    def config(self, env: Env | None, env_config: Mapping[str, object]) -> AlgorithmConfig:
        """The checkpoint's evaluation config, made to play on this machine and to write nothing."""
        config = cast(AlgorithmConfig, self._config.get_evaluation_config_object())
        config.env_runners(
            num_env_runners=0,
            num_gpus_per_env_runner=0,
            num_cpus_per_env_runner=1,
            custom_resources_per_env_runner={},
        )
        config.learners(num_learners=0, num_gpus_per_learner=0).resources(num_gpus=0)
        config.output = None
        config.env_config = {**config.env_config, **env_config}
        config.env = self._own_env(config.env) if env is None else _named_env(env)
        return config

    def policy(self, runner: Runner) -> PolicyState:
        """Takes a new runner, whose connectors say what state to look for."""
        self._check_spaces(runner)
        kept = connectors.from_plain(self._ours.get("connectors", []))
        states = {}
        stateful = connectors.stateful(connectors.pipelines_of(runner))
        for key, connector in stateful.items():
            if key._replace(twin=key.twin + 1) in stateful:
                states[key] = kept.get(key, connector.get_state())
                if key not in kept:
                    logger.warning(
                        "Of several %s in one pipeline, RLlib saves only the last. The others play "
                        "without training's state, so the scores may be too low.",
                        key.name,
                    )
                continue
            # Without a local runner, the pipelines are saved at the top.
            root = COMPONENT_ENV_RUNNER if self.folder.exists(COMPONENT_ENV_RUNNER) else ""
            state = _read_state(self.folder / root / "/".join(key.path), connector.STATE_FILE_NAME)
            # RLlib saves a new connector's state where it does not merge. We save the runner's.
            is_blank = not state or fingerprint(state) == fingerprint(connector.get_state())
            if isinstance(connector, MeanStdFilter):
                is_blank = not connectors.agents_seen(state)
            states[key] = kept.get(key, state) if is_blank else state
        return PolicyState(self._modules.get_state(), self.env_steps, states)

    def _own_env(self, env: object) -> Any:
        if env is None:
            raise ValueError("The checkpoint names no env. Add --env module:factory.")
        if not isinstance(env, str) or private.registered_env(env):
            return env
        if (creator := self._ours.get("env_creators", {}).get(env)) is not None:
            with _loading(self._found):
                tune.register_env(env, pickle.loads(creator))
        elif ":" not in env and env not in gymnasium.registry:
            raise ValueError(
                f"The checkpoint has the env's name {env!r}, but not the function that was "
                "registered for it. Name that function, with --env module:factory."
            )
        return env

    def _check_spaces(self, runner: Runner) -> None:
        for name, now in cast(EnvRunner, runner).get_spaces().items():
            if name not in self._modules:
                continue
            trained = self._modules[name].observation_space, self._modules[name].action_space
            for kind, one, other in zip(("observation", "action"), trained, now, strict=True):
                if one is not None and _layout(one) != _layout(other):
                    raise ValueError(
                        f"The env does not fit the checkpoint: its {kind} space gives {other}, and "
                        f"{name} was trained on {one}. Check --env and --env-config."
                    )


def _named_env(env: Env) -> Any:
    if not isinstance(env, str):
        name = f"{env.__module__}:{getattr(env, '__qualname__', type(env).__name__)}"
        factory = env
    elif imports.is_import_path(env):
        name, factory = env, imports.load(env)
    else:
        return env
    takes_config = bool(inspect.signature(factory).parameters)
    tune.register_env(name, factory if takes_config else lambda _: factory())
    return name


def _layout(space: object) -> object:
    """What decides the shape of a module. Bounds do not."""
    if isinstance(space, spaces.Dict):
        return {key: _layout(part) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map(_layout, space))
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return repr(getattr(space, "nvec", getattr(space, "n", None)))
    return getattr(space, "shape", None)


def _read_state(folder: Folder, name: str) -> State:
    state: State = {}
    if folder.exists(f"{name}.msgpack"):
        state = try_import_msgpack(error=True).loads(
            folder.read(f"{name}.msgpack"), strict_map_key=False
        )
    elif folder.exists(f"{name}.pkl"):
        state = pickle.loads(folder.read(f"{name}.pkl"))
    return state


@contextlib.contextmanager
def _loading(found: CheckpointFolder) -> Iterator[None]:
    """Unpickling can raise anything."""
    try:
        yield
    except Exception as error:
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
        fix = "It may be damaged, or of another version of Python or of your own code."
        if missing and not missing.startswith("ray."):
            fix = f"Install {missing!r}, or run this from the folder that holds that module."
        elif found.ray_version not in (None, ray.__version__) and not isinstance(error, OSError):
            fix = (
                f"Ray {found.ray_version} saved it, and this is Ray {ray.__version__}. Run: "
                f"pip install 'ray[rllib]=={found.ray_version}'"
            )
        raise ValueError(f"Cannot load {found.folder}: {error!r}. {fix}") from error
