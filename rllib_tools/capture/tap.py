"""The one tap of an env runner, which all features share."""

import functools
from collections.abc import Callable, Hashable
from typing import Any, Protocol, TypeAlias, cast

from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.env.vector.sync_vector_multi_agent_env import SyncVectorMultiAgentEnv

from rllib_tools.capture import messages
from rllib_tools.capture.adapter import Adapter
from rllib_tools.capture.listener import Source
from rllib_tools.capture.listeners import Listeners
from rllib_tools.capture.native import NativeAdapter
from rllib_tools.capture.slot import EnvFacts, Slot
from rllib_tools.capture.subprocesses import SubprocessAdapter
from rllib_tools.capture.sync import SyncAdapter
from rllib_tools.compat import patches, private
from rllib_tools.compat.types import Runner, Vector
from rllib_tools.episodes.codec.fingerprint import env_digest
from rllib_tools.episodes.spaces import describe_space
from rllib_tools.support import envs
from rllib_tools.support.env_config import copied

_ATTRIBUTE = "_rllib_tools_tap"
AnyVector: TypeAlias = "Vector | SyncVectorMultiAgentEnv"


class Assigner(Protocol):
    """Decides what each sub-env plays during a recorded evaluation."""

    def assign(self, slot: Slot) -> None:
        """Gives a sub-env its next episode, or lets it idle."""

    def interrupt(self, reason: str) -> None:
        """Notes that the episodes under way cannot be finished."""

    def check(self) -> None:
        """Raises out of `sample()` after an interruption."""


class Tap:
    """Watches a runner's sub-envs for its listeners."""

    def __init__(self, runner: Runner) -> None:
        if not private.is_supported_runner(runner):
            raise TypeError(
                f"rllib_tools cannot watch a {type(runner).__name__}. Make `env_runner_cls` a "
                "subclass of SingleAgentEnvRunner or MultiAgentEnvRunner."
            )
        self.runner = runner
        self.listeners = Listeners("evaluation" if runner.config.in_evaluation else "train")
        self.assigner: Assigner | None = None
        self.adapter: Adapter | None = None
        # The values that the env was built with. The config may have changed since.
        self.env_config = copied(dict(runner.config.env_config))
        self._num_rebuilds = 0
        self._has_step_hook = True
        self.episodes: patches.Episodes = ()
        _adapter_for(self.env.unwrapped)  # refuses an env while the algorithm is being built
        self._fire = patches.gate_episode_hooks(runner, self._gate)
        self._make_env = patches.after_make_env(runner, self._after_rebuild)

    @classmethod
    def of(cls, runner: Runner) -> "Tap":
        if _ATTRIBUTE not in vars(runner):
            vars(runner)[_ATTRIBUTE] = cls(runner)
        tap: Tap = vars(runner)[_ATTRIBUTE]
        return tap

    @staticmethod
    def lend(runner: Runner | None, source: Source) -> None:
        """Sets a training runner's source. Without an evaluation group, RLlib evaluates on it."""
        tap = getattr(runner, _ATTRIBUTE, None)
        if tap is not None:
            tap.listeners.source = source

    @staticmethod
    def take_messages(runner: Runner) -> list[messages.Message]:
        tap = getattr(runner, _ATTRIBUTE, None)
        if tap is not None:
            tap.flush()
        return messages.take(runner.metrics)

    @staticmethod
    def notify(runner: Runner, channel: str, notice: object) -> None:
        tap = getattr(runner, _ATTRIBUTE, None)
        if tap is not None:
            tap.listeners.notify(channel, notice)

    @property
    def env(self) -> Vector:
        # RLlib's vector of multi-agent envs is no subclass, but has what we use.
        return cast(Vector, self.runner.env)

    def attach(self) -> Adapter:
        """Returns the adapter on the runner's env as it is now: users and RLlib replace it."""
        env = self.env
        if self.adapter is None or self.adapter.outer is not env:
            if self.adapter is not None:
                self.adapter.remove()
            patches.tolerate_any_info_key(env)
            facts = _facts(self.runner, env.unwrapped, self._modules)
            slots = [Slot(i, facts, self.listeners, self._interrupt) for i in range(env.num_envs)]
            self.adapter = _adapter_for(env.unwrapped)(env, slots)
        return self.adapter

    @functools.cached_property
    def env_digest(self) -> str:
        return env_digest(self.attach().slots[0].facts.env_id, self.env_config)

    @property
    def env_version(self) -> str:
        """A text that changes with the env's config, and with each rebuild but `renew_env`'s."""
        return f"{self._num_rebuilds} {self.env_digest}"

    def renew_env(self) -> None:
        self._make_env()
        self._adopt_env()

    def flush(self) -> None:
        self.listeners.flush(self.runner.metrics)

    def _adopt_env(self) -> None:
        self.env_config = copied(dict(self.runner.config.env_config))
        vars(self).pop("env_digest", None)
        self.attach()

    def _after_rebuild(self) -> None:
        failure = self.adapter and self.adapter.failure
        self._num_rebuilds += 1
        self._adopt_env()
        self._interrupt(f"the env raised {failure!r}" if failure else "the env was rebuilt")

    def _interrupt(self, reason: str) -> None:
        if self.assigner is not None:
            self.assigner.interrupt(reason)

    def _gate(self, hook: str, index: int, episodes: patches.Episodes) -> None:
        self.episodes = episodes
        if self.assigner is None and hook == "on_episode_step":
            # RLlib would call the empty hook of each of our callbacks, which costs more than we do.
            if self._has_step_hook:
                self._fire(hook, index, episodes)
        elif self._admit(hook, index):
            self._fire(hook, index, episodes)
            if hook == "on_episode_start":
                self._has_step_hook = private.has_step_hook(self.runner)

    def _modules(self, index: int) -> dict[Hashable, str]:
        episode = self.episodes[index]
        return private.known_modules(episode) if isinstance(episode, MultiAgentEpisode) else {}

    def _admit(self, hook: str, index: int) -> bool:
        """Hands on a finished episode, assigns the next, and keeps idle sub-envs from the hooks."""
        slot = self.attach().slots[index]
        if hook == "on_episode_end":
            # Only now: `sample(num_episodes=n)` leaves out what ends after the nth in one step.
            slot.deliver()
        if self.assigner is not None:
            self.assigner.check()
            if hook == "on_episode_created":
                self.assigner.assign(slot)
        return not slot.idle


def _adapter_for(vector: AnyVector) -> type[Adapter]:
    if isinstance(vector, SyncVectorMultiAgentEnv):
        return SyncAdapter
    mode = vector.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
    if mode not in (AutoresetMode.NEXT_STEP, AutoresetMode.NEXT_STEP.value):
        raise ValueError(
            f"The vector env's autoreset_mode is {mode}, with which RLlib mistakes where episodes "
            "start and end. Build it with AutoresetMode.NEXT_STEP."
        )
    if isinstance(vector, SyncVectorEnv):
        return SyncAdapter
    if isinstance(vector, AsyncVectorEnv) and vector.shared_memory:
        return SubprocessAdapter
    return NativeAdapter


def _facts(
    runner: Runner, vector: AnyVector, modules: Callable[[int], dict[Hashable, str]]
) -> EnvFacts:
    multi_agent = isinstance(vector, SyncVectorMultiAgentEnv)

    def describe(space: Any) -> dict[str, Any]:
        if multi_agent:
            return {str(agent): describe_space(own) for agent, own in space.items()}
        return describe_space(space)

    spaces = {
        "observation": describe(vector.single_observation_space),
        "action": describe(vector.single_action_space),
    }
    index, env_id = runner.worker_index or 0, envs.name_of(runner.config.env)
    return EnvFacts(
        index, env_id, spaces, multi_agent, modules, lambda: bool(runner.config.explore)
    )
