"""Loads a checkpoint without an Algorithm or Ray, and gives a runner its config and policy."""

import contextlib
import copy
import math
import pkgutil
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import ray
from gymnasium import Space
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModuleSpec

from rllib_tools.compat import checkpoints, pickles, private
from rllib_tools.compat.checkpoints import (
    MODULES,
    CheckpointFiles,
    Constructor,
    NotWholeError,
    SavedConnector,
    specs_of,
)
from rllib_tools.compat.types import Runner, State
from rllib_tools.episodes.codec.fingerprint import fingerprint
from rllib_tools.episodes.normalisation import Statistics
from rllib_tools.evaluation.checkpoints.finding import CheckpointPath
from rllib_tools.evaluation.policy import connectors
from rllib_tools.evaluation.policy.generators import Generators
from rllib_tools.evaluation.policy.policy_state import UNMERGED, PolicyState
from rllib_tools.output import best
from rllib_tools.output.best import Best
from rllib_tools.output.episode_files import Stamp
from rllib_tools.output.folder import Folder
from rllib_tools.runs.figures import REPORTED_RETURN
from rllib_tools.runs.sources import tune
from rllib_tools.runtime.lifecycle import STATE_KEY, TRAINING_KEY
from rllib_tools.runtime.weights import Weights
from rllib_tools.support import envs
from rllib_tools.support.log import logger

# What `evaluate_checkpoint` needs and RLlib does not save, is under this key of a checkpoint.
SAVED_KEY = "evaluation"


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    """The defaults are those of a stand-in, which has only an env."""

    folder: Folder | None = None
    ray_version: str | None = None
    iteration: int = 0
    env_steps: int = 0
    training_return: float | None = None  # the mean that training last reported
    best: Best | None = None  # the best.json that names this checkpoint
    training_config: AlgorithmConfig
    # Of the observation and the action. None if training was offline.
    env_spaces: tuple[Space[Any], Space[Any]] | None = None
    # What had the env's name in this process after loading.
    registered_env: envs.Creator | None = None
    module_spec: MultiRLModuleSpec  # the learner's
    weights: Weights = field(default_factory=dict)
    # Training's, in order. Empty if it was offline.
    connector_paths: Sequence[tuple[str, ...]] = ()
    # By the path of a `ConnectorKey`.
    rllibs_connectors: Mapping[tuple[str, ...], State] = field(default_factory=dict)
    # `RecordEvaluation` saves these three. The first has pickles of what `register_env` was given.
    env_creators: Mapping[str, bytes] = field(default_factory=dict)
    our_connectors: connectors.States = field(default_factory=dict)
    normalisation: Statistics

    @property
    def path(self) -> str | None:
        return None if self.folder is None else str(self.folder)

    def new_stamp(self) -> Stamp:
        return Stamp(f"run-{uuid.uuid4().hex[:12]}", "default", self.env_steps)

    def evaluation_config(self) -> AlgorithmConfig:
        """A new copy of the config with which the run evaluated, or would have."""
        return cast(AlgorithmConfig, self.training_config.get_evaluation_config_object())

    def evaluation_overrides(self, *words: str) -> bool:
        overrides: Any = self.training_config.evaluation_config or {}
        if isinstance(overrides, AlgorithmConfig):
            return True
        return any(word in key for key in overrides for word in words)

    def config_to_play(self, env: str | envs.Creator | None) -> AlgorithmConfig:
        """The evaluation config, made to play on this machine and to write nothing."""
        config = self.evaluation_config()
        config.env_runners(
            num_env_runners=0,
            num_gpus_per_env_runner=0,
            num_cpus_per_env_runner=1,
            custom_resources_per_env_runner={},
        )
        config.learners(num_learners=0, num_gpus_per_learner=0).resources(num_gpus=0)
        config.output = None
        played = self._own_env(config.env) if env is None else given_env(env)
        if config.is_multi_agent:
            played = envs.for_multi_agent_runner(played)
        config.env = cast(Any, played)
        has_own_modules = not self.weights or self.evaluation_overrides("rl_module", "model_config")
        if config.is_multi_agent and not has_own_modules:
            config.rl_module(rl_module_spec=self._spec_for(config.policies))
        return config

    def policy(self, runner: Runner) -> PolicyState:
        """What a runner is to load. It takes a new one, whose connectors say what state to find."""
        stateful = connectors.stateful(connectors.pipelines_of(runner))
        states = {}
        for key, connector in stateful.items():
            has_later_twin = key._replace(twin=key.twin + 1) in stateful
            read = self._state_of_twin if has_later_twin else self._state_of
            states[key] = read(key, connector)
        return PolicyState(self.weights, self.env_steps, states, normalisation=self.normalisation)

    def _spec_for(self, names: Iterable[str]) -> MultiRLModuleSpec:
        """The learner's modules. Any other gets a stand-in, which `verifying` keeps from acting."""
        spec = copy.deepcopy(self.module_spec)
        specs = specs_of(spec)
        trained = next(name for name in specs if self.weights.get(name))
        for name in names:
            specs.setdefault(name, specs[trained])
        return spec

    def _state_of(self, key: connectors.ConnectorKey, connector: ConnectorV2) -> State:
        """RLlib saves a new connector's state where it does not merge. We save the runner's."""
        state = self.rllibs_connectors.get(key.path, {})
        if isinstance(connector, MeanStdFilter):
            is_blank = not connectors.agents_seen(state)
        else:
            is_blank = not state or fingerprint(state) == fingerprint(connector.get_state())
            # After training on remote runners, a state that is as new is one that was not merged.
            was_remote = self.env_steps and self.training_config.num_env_runners
            if is_blank and state and was_remote and key not in self.our_connectors:
                raise self._lacks(key, UNMERGED)
        return self.our_connectors.get(key, state) if is_blank else state

    def _state_of_twin(self, key: connectors.ConnectorKey, connector: ConnectorV2) -> State:
        if key in self.our_connectors:
            return self.our_connectors[key]
        if self.env_steps and self.training_config.is_online:
            why = "Of several in one pipeline, RLlib saves only the last. Train with watch(config)."
            raise self._lacks(key, why)
        return connector.get_state()

    def _lacks(self, key: connectors.ConnectorKey, why: str) -> ValueError:
        return ValueError(f"Cannot play {self.folder}: it lacks the state of a {key.name}. {why}")

    def _own_env(self, env: object) -> object:
        """The checkpoint's env. A name gets its function here, since another may have that name."""
        if env is None:
            raise ValueError("The checkpoint names no env. Add --env module:factory.")
        if not isinstance(env, str):
            return envs.resolve(cast(envs.Creator, env))
        creator = self.registered_env
        if env in self.env_creators:
            try:
                creator = pickles.loads(self.env_creators[env])
            except Exception as error:
                raise ValueError(
                    f"Cannot load the function of the env {env!r} from {self.folder}: {error!r}. "
                    "Run this from the folder that holds its module, or name it with --env "
                    "module:factory."
                ) from error
        if creator is not None:
            return envs.EnvFactory(env, creator)
        if envs.may_be_gymnasium_id(env):
            return env
        if "." in env:  # `rllib-tools train` registers a factory as module.name
            with contextlib.suppress(ImportError, AttributeError, ValueError):
                return envs.EnvFactory(env, pkgutil.resolve_name(env))
        raise ValueError(
            f"The checkpoint has the env's name {env!r}, but not the function that was "
            "registered for it. Name that function, with --env module:factory."
        )


def other_ray(ray_version: str | None) -> str:
    """The advice for a checkpoint that does not work here. It is empty if this Ray saved it."""
    if ray_version in (None, ray.__version__):
        return ""
    return (
        f"Ray {ray_version} saved it, and this is Ray {ray.__version__}. Run: "
        f"pip install 'ray[rllib]=={ray_version}'"
    )


def given_env(env: str | envs.Creator) -> str | envs.EnvFactory:
    creator = private.registered_env(env) if isinstance(env, str) else None
    return envs.resolve(env) if creator is None else envs.EnvFactory(str(env), creator)


def load_checkpoint(path: CheckpointPath) -> Checkpoint:
    """Loads the newest whole checkpoint that a path can mean. That runs the code in its pickles."""
    problems = []
    for folder in path.candidates:
        try:
            checkpoint = _load(folder)
        except NotWholeError as error:
            problems.append(f"{folder} is not whole: {error}.")
            continue
        for problem in problems:
            logger.warning("%s %s is played in its place.", problem, folder.name)
        return checkpoint
    raise ValueError(f"{problems[0]} Copy it again, or give another checkpoint.")


def _load(folder: Folder) -> Checkpoint:
    files = CheckpointFiles(folder.files(), folder.read)
    if files.is_of_old_api_stack():
        raise ValueError(
            f"{folder} is a checkpoint of RLlib's old API stack, which rllib_tools cannot play. "
            "Train on the new stack, which is the default since Ray 2.40."
        )
    ray_version = files.metadata().get("ray_version")
    with _naming_the_fix(folder, ray_version), Generators().in_use():
        config, state, module_spec = files.config(), files.state(), files.module_spec()
        ours = state.get(STATE_KEY, {}).get(SAVED_KEY, {})
        saved_connectors: list[SavedConnector] = []
        if config.is_online:
            for pipeline in connectors.COMPONENTS:
                saved_connectors += files.connectors(pipeline)
        pointer = best.read_pointer(folder.parent)
        # Loading the next checkpoint may give the env's name to another function.
        env = (config.get_evaluation_config_object() or config).env
        return Checkpoint(
            folder=folder,
            ray_version=ray_version,
            iteration=state["training_iteration"],
            env_steps=checkpoints.env_steps(state, offline=not config.is_online),
            training_return=_training_return(folder, state),
            best=pointer if pointer is not None and pointer.checkpoint == folder.name else None,
            training_config=config,
            env_spaces=files.env_spaces() if config.is_online else None,
            env_creators=ours.get("env_creators", {}),
            registered_env=private.registered_env(env) if isinstance(env, str) else None,
            module_spec=module_spec,
            weights=_read_weights(files, module_spec),
            connector_paths=[connector.path for connector in saved_connectors],
            rllibs_connectors=_read_connectors(files, saved_connectors),
            normalisation=ours.get("normalisation", {}),
            our_connectors=connectors.from_plain(ours.get("connectors", [])),
        )


def _training_return(folder: Folder, state: State) -> float | None:
    """RLlib's own state has the return of the last round, which in DQN and SAC is a few steps."""
    ours: float | None = state.get(STATE_KEY, {}).get(TRAINING_KEY, {}).get("return")
    if ours is not None:
        return ours
    iteration, env_steps = state["training_iteration"], checkpoints.env_steps(state, offline=False)
    with contextlib.suppress(OSError):
        known = tune.Trial.at(folder.parent).read(with_results=True).iterations
        is_its_own = (known["iteration"] == iteration) & (known["env_steps"] == env_steps)
        for value in filter(math.isfinite, known[REPORTED_RETURN][is_its_own].tolist()):
            return float(value)
    return checkpoints.training_return(state)


def _read_weights(files: CheckpointFiles, module_spec: MultiRLModuleSpec) -> Weights:
    weights: Weights = files.state(MODULES)
    for name, spec in checkpoints.specs_of(module_spec).items():
        if spec.learner_only:
            continue
        if files.has_folder(f"{MODULES}/{name}"):
            weights[name] = files.whole_state(f"{MODULES}/{name}")
        elif spec.build().get_state():
            raise NotWholeError(f"it lacks the weights of the module {name!r}, in {MODULES}/")
    return weights


def _read_connectors(
    files: CheckpointFiles, saved: list[SavedConnector]
) -> dict[tuple[str, ...], State]:
    states = {}
    for path, constructor in saved:
        if not connectors.has_state(constructor.kind):
            continue
        folder = files.folder_of(path)
        if files.has_folder(folder) or _always_has_state(constructor):
            states[path] = files.state(folder)
    return states


def _always_has_state(constructor: Constructor) -> bool:
    """Whether RLlib must have saved this connector. It makes no folder for an empty state."""
    kind, args, kwargs = constructor
    if issubclass(kind, MeanStdFilter):
        return True
    with contextlib.suppress(Exception):  # not every one can be built from what RLlib noted
        return bool(kind(*args, **kwargs).get_state())
    return False


@contextlib.contextmanager
def _naming_the_fix(folder: Folder, ray_version: str | None) -> Iterator[None]:
    try:
        yield
    except NotWholeError:
        raise
    except Exception as error:
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
        if missing and missing.startswith("numpy._core"):
            fix = "It was saved with numpy 2. Run: pip install 'numpy>=2'"
        elif missing and not missing.startswith("ray."):
            fix = f"Install {missing!r}, or run this from the folder that holds that module."
        elif isinstance(error, OSError):
            fix = "Check that it can be read."
        else:
            fix = other_ray(ray_version) or "It may be damaged, or your code may have changed."
        raise ValueError(f"Cannot load {folder}: {error!r}. {fix}") from error
