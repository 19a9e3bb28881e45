"""The one tap of an env runner, which all features share."""

import functools
import random
from collections.abc import Callable
from typing import Any, Protocol

from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from ray.rllib.env.vector.sync_vector_multi_agent_env import SyncVectorMultiAgentEnv

from rllib_tools import compat
from rllib_tools.capture import parcels
from rllib_tools.capture.adapter import Adapter
from rllib_tools.capture.listener import Listener, Source
from rllib_tools.capture.native import NativeAdapter
from rllib_tools.capture.slot import Slot
from rllib_tools.capture.subprocesses import SubprocessAdapter
from rllib_tools.capture.sync import SyncAdapter
from rllib_tools.episodes.fingerprint import fingerprint
from rllib_tools.episodes.snapshot import snapshot
from rllib_tools.episodes.spaces import describe_space
from rllib_tools.log import WarnOnce, describe_failure

_ATTRIBUTE = "_rllib_tools_tap"


class Dealer(Protocol):
    """Decides what each sub-env plays during a recorded evaluation."""

    def deal(self, slot: Slot) -> None:
        """Gives a sub-env its next ticket, or lets it idle."""

    def interrupt(self, reason: str) -> None:
        """Notes that the episodes under way cannot be finished."""

    def check(self) -> None:
        """Raises out of `sample()` after an interruption."""


class Tap:
    """Watches a runner's sub-envs for its listeners.

    Attributes:
        summary: The fields that all episodes of this runner share.
        env_config: What the env was built with. The config may have changed since.
    """

    def __init__(self, runner: Any) -> None:
        if not compat.is_supported_runner(runner):
            raise TypeError(
                f"rllib_tools cannot watch a {type(runner).__name__}. Make `env_runner_cls` a "
                "subclass of SingleAgentEnvRunner or MultiAgentEnvRunner."
            )
        self.runner = runner
        self.source: Source = "evaluation" if runner.config.in_evaluation else "train"
        self.multi_agent = isinstance(runner.env.unwrapped, SyncVectorMultiAgentEnv)
        self.listeners: list[Listener] = []
        self.dealer: Dealer | None = None
        self.adapter: Adapter | None = None
        self.summary: dict[str, Any] = {}
        self.env_config = _copy_containers(runner.config.env_config)
        self._num_rebuilds = 0
        self._channels: dict[str, Listener] = {}
        self._ids = random.Random()  # seeded by the system, and apart from training's
        self._warned: set[str] = set()
        self._warnings: dict[str, str] = {}
        _adapter_for(runner.env.unwrapped)  # refuses an env while the algorithm is being built
        self._fire = compat.gate_episode_hooks(runner, self._gate)
        self._make_env = runner.make_env
        runner.make_env = self._remake_env

    @classmethod
    def of(cls, runner: Any) -> "Tap":
        if _ATTRIBUTE not in vars(runner):
            setattr(runner, _ATTRIBUTE, cls(runner))
        tap: Tap = getattr(runner, _ATTRIBUTE)
        return tap

    @staticmethod
    def lend(runner: Any, source: Source) -> None:
        """Says what a training runner plays: with no evaluation group, RLlib evaluates on it."""
        if (tap := getattr(runner, _ATTRIBUTE, None)) is not None:
            tap.source = source

    def add(self, name: str, listener: Listener) -> None:
        """Adds a listener whose parcels go to the receiver of the same name."""
        self._channels[parcels.free_channel(name, self._channels)] = listener
        self.listeners.append(listener)

    def attach(self) -> Adapter:
        """Returns the adapter on the runner's env as it is now: users and RLlib replace it."""
        env = self.runner.env
        if self.adapter is None or self.adapter.outer is not env:
            if self.adapter is not None:
                self.adapter.remove()
            compat.tolerate_any_info_key(env)
            slots = [Slot(self, index) for index in range(env.num_envs)]
            self.adapter = _adapter_for(env.unwrapped)(env, slots)
            self.summary = _summary(self.runner, self.multi_agent)
        return self.adapter

    @functools.cached_property
    def env_version(self) -> str:
        """Changes when the env gets another config, or is rebuilt other than by `renew_env`."""
        return fingerprint([self._num_rebuilds, snapshot(self.env_config, wide=False)])

    def renew_env(self) -> None:
        """Builds the env anew, with the user's wrappers and callbacks."""
        self.env_config = _copy_containers(self.runner.config.env_config)
        vars(self).pop("env_version", None)
        self._make_env()
        self.attach()

    def new_id(self) -> str:
        """A random UUID. `uuid4()` takes long enough to show in the cost of short episodes."""
        text = self._ids.randbytes(15).hex()
        return f"{text[:8]}-{text[8:12]}-4{text[12:15]}-a{text[15:18]}-{text[18:]}"

    def flush(self) -> None:
        """Posts what the listeners have gathered."""
        metrics = self.runner.metrics
        for channel, listener in self._channels.items():
            if (contents := self.guard(listener.collect)) is not None:
                parcels.post(metrics, parcels.Parcel(channel, self.source, contents))
        if self._warnings:
            parcels.post(metrics, parcels.Parcel(parcels.WARNINGS, self.source, self._warnings))
            self._warnings = {}

    def warn(self, topic: str, message: str) -> None:
        """Has the Algorithm's process log this once, however many runners say it."""
        if topic not in self._warned and len(self._warned) < WarnOnce.MAX_TOPICS:
            self._warned.add(topic)
            self._warnings[topic] = message

    def guard(self, call: Callable[..., Any], *args: Any) -> Any:
        """An exception on a remote runner would cost a silent minute and the sample."""
        try:
            return call(*args)
        except Exception:
            self.report_exception(call.__qualname__)
            return None

    def report_exception(self, doing: str) -> None:
        self.warn(f"exception {doing}", describe_failure(doing))

    def interrupt(self, reason: str) -> None:
        if self.dealer is not None:
            self.dealer.interrupt(reason)

    def _remake_env(self) -> None:
        failure = self.adapter and self.adapter.failure
        self._num_rebuilds += 1
        self.renew_env()
        self.interrupt(f"the env raised {failure!r}" if failure else "the env was rebuilt")

    def _gate(self, which: str, idx: int, episodes: Any) -> None:
        """Stands before RLlib's episode hooks, under RLlib's names for the arguments."""
        in_training_step = self.dealer is None and which == "on_episode_step"
        if in_training_step or self._admit(which, idx, episodes[idx]):
            self._fire(which, idx, episodes)

    def _admit(self, hook: str, index: int, episode: Any) -> bool:
        """Hands on a finished episode, deals the next, and keeps idle sub-envs from the hooks."""
        slot = self.attach().slots[index]
        if hook == "on_episode_end":
            # Only now: `sample(num_episodes=n)` leaves out what ends after the nth in one step.
            slot.deliver(compat.known_modules(episode) if self.multi_agent else None)
        if self.dealer is not None:
            self.dealer.check()
            if hook == "on_episode_created":
                self.dealer.deal(slot)
        return not slot.idle


def _copy_containers(value: Any) -> Any:
    """Leaves what they hold uncopied: an env's config may hold a whole data set."""
    if isinstance(value, dict):
        return {key: _copy_containers(item) for key, item in value.items()}
    return list(value) if isinstance(value, list) else value


def _adapter_for(vector: Any) -> type[Adapter]:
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


def _summary(runner: Any, multi_agent: bool) -> dict[str, Any]:
    env, source = runner.env.unwrapped, runner.config.env
    if multi_agent:
        sides = env.single_observation_space, env.single_action_space
        spaces = [{str(agent): describe_space(s) for agent, s in side.items()} for side in sides]
    else:
        spaces = [
            describe_space(env.single_observation_space),
            describe_space(env.single_action_space),
        ]
    if not isinstance(source, str):
        source = f"{source.__module__}:{getattr(source, '__qualname__', type(source).__name__)}"
    return {
        "runner": runner.worker_index or 0,
        "env_id": source,
        "spaces": dict(zip(("observation", "action"), spaces, strict=True)),
    }
