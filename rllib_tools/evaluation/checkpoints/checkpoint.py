"""A loaded checkpoint, and the config and policy with which a runner plays it."""

import contextlib
import copy
import pkgutil
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, cast

import ray
from gymnasium import Space
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModuleSpec

from rllib_tools.compat import pickles, private
from rllib_tools.compat.checkpoints import specs_of
from rllib_tools.compat.types import Runner, State
from rllib_tools.episodes.codec.fingerprint import fingerprint
from rllib_tools.episodes.normalisation import Statistics
from rllib_tools.evaluation.policy import connectors
from rllib_tools.evaluation.policy.policy_state import UNMERGED, PolicyState
from rllib_tools.output.best import Best
from rllib_tools.output.episode_files import Stamp
from rllib_tools.output.folder import Folder
from rllib_tools.runtime.weights import Weights
from rllib_tools.support import envs

# What `evaluate_checkpoint` needs and RLlib does not save, is under this key of a checkpoint.
SAVED_KEY = "evaluation"


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    """All that we read from a checkpoint.

    Attributes:
        training_return: The mean return that training last reported, if any.
        best: The best.json that names this checkpoint, if any.
        env_spaces: The observation and action space of training's env. None if it was offline.
        env_creators: Pickles of what `register_env` was given, which `RecordEvaluation` saves.
        registered_env: What had the env's name in this process, once the checkpoint was loaded.
        module_spec: The modules that the learner had.
        connector_paths: The paths of training's connectors, in order. Empty if it was offline.
        rllibs_connectors: The states that RLlib saved, by the path of a `ConnectorKey`.
        our_connectors: The states that `RecordEvaluation` saved.
        normalisation: The statistics of the env's wrappers, which it saved too.
    """

    folder: Folder
    ray_version: str | None
    iteration: int
    env_steps: int
    training_return: float | None
    best: Best | None
    training_config: AlgorithmConfig
    env_spaces: tuple[Space[Any], Space[Any]] | None
    env_creators: Mapping[str, bytes]
    registered_env: envs.Creator | None
    module_spec: MultiRLModuleSpec
    weights: Weights
    connector_paths: list[tuple[str, ...]]
    rllibs_connectors: Mapping[tuple[str, ...], State]
    our_connectors: connectors.States
    normalisation: Statistics

    def new_stamp(self) -> Stamp:
        return Stamp(f"run-{uuid.uuid4().hex[:12]}", "default", self.env_steps)

    def evaluation_config(self) -> AlgorithmConfig:
        """A new copy of the config with which the run evaluated, or would have."""
        return cast(AlgorithmConfig, self.training_config.get_evaluation_config_object())

    def evaluation_overrides(self, *words: str) -> bool:
        """Whether `evaluation_config` changes a setting whose name holds one of these words."""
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
        played = self._own_env(config.env) if env is None else _given_env(env)
        if config.is_multi_agent:
            played = envs.for_multi_agent_runner(played)
        config.env = cast(Any, played)
        if config.is_multi_agent and not self.evaluation_overrides("rl_module", "model_config"):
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
        creator = self._saved_creator(env) or self.registered_env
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

    def _saved_creator(self, name: str) -> envs.Creator | None:
        if name not in self.env_creators:
            return None
        try:
            creator: envs.Creator = pickles.loads(self.env_creators[name])
        except Exception as error:
            raise ValueError(
                f"Cannot load the function of the env {name!r} from {self.folder}: {error!r}. Run "
                "this from the folder that holds its module, or name it with --env module:factory."
            ) from error
        return creator


def other_ray(ray_version: str | None) -> str:
    """The advice for a checkpoint that does not work here. It is empty if this Ray saved it."""
    if ray_version in (None, ray.__version__):
        return ""
    return (
        f"Ray {ray_version} saved it, and this is Ray {ray.__version__}. Run: "
        f"pip install 'ray[rllib]=={ray_version}'"
    )


def _given_env(env: str | envs.Creator) -> str | envs.EnvFactory:
    creator = private.registered_env(env) if isinstance(env, str) else None
    return envs.resolve(env) if creator is None else envs.EnvFactory(str(env), creator)
