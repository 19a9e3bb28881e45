"""Lets a baseline act on a runner, in the place of the modules of the agents that it plays."""

from typing import Any

from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core import COMPONENT_MODULE_TO_ENV_CONNECTOR, Columns
from ray.rllib.utils.spaces import space_utils

from rllib_tools.capture.listener import Listener, Source, Step
from rllib_tools.capture.tap import Tap
from rllib_tools.compat.patches import Batch
from rllib_tools.episodes.recording import CaptureSpec
from rllib_tools.episodes.snapshot import snapshot
from rllib_tools.evaluation.policy.connectors import pipelines_of
from rllib_tools.support.policies import Actor, Baseline


class BaselineActions(ConnectorV2, Listener):
    """A connector that stands last, on a runner with one env.

    It takes the observations from the tap, since other connectors may have changed the episode's.
    """

    def __init__(self, tap: Tap, baseline: Baseline) -> None:
        super().__init__()
        self._tap, self._baseline = tap, baseline
        self._is_multi_agent = tap.runner.config.is_multi_agent
        self._actor = Actor(baseline, self._by_agent(tap.env.single_action_space))
        self._latest: Step | None = None
        pipelines_of(tap.runner)[COMPONENT_MODULE_TO_ENV_CONNECTOR].connectors.append(self)
        tap.listeners.active.append(self)

    def capture_spec(self, source: Source, env_index: int) -> CaptureSpec:
        self._latest = None
        return CaptureSpec(steps=True)

    def on_step(self, source: Source, step: Step) -> None:
        self._latest = step

    def __call__(self, *, batch: Batch, episodes: Any, **kwargs: Any) -> Batch:
        actions = self._actions(episodes[0])
        if self._is_multi_agent:
            own = batch.get(Columns.ACTIONS, [{}])[0]
            for_env = batch.get(Columns.ACTIONS_FOR_ENV, [own])[0]
            return {
                **{name: column for name, column in batch.items() if column},
                Columns.ACTIONS: [snapshot(actions) | own],
                Columns.ACTIONS_FOR_ENV: [for_env | actions],
            }
        # RLlib wants an action also for the step that resets the env.
        action = actions.get(None, self._tap.env.single_action_space.sample())
        for_env = space_utils.batch([action])
        return {Columns.ACTIONS: snapshot(for_env), **batch, Columns.ACTIONS_FOR_ENV: for_env}

    def _actions(self, episode: Any) -> dict[Any, Any]:
        slot, step = self._tap.attach().slots[0], self._latest
        if slot.assignment is None or slot.recording is None:
            return {}
        if step is None:
            seed = slot.assignment.seed
            self._actor.reset(slot.assignment.index if seed is None else seed)
            seen, rewards, infos = snapshot(slot.first_observation), {}, slot.first_info
        else:
            seen, rewards, infos = step.observation, self._by_agent(step.reward), step.info
        observations = self._by_agent(seen)
        if self._is_multi_agent:
            acting = episode.get_agents_to_act()
            observations = {
                agent: own
                for agent, own in observations.items()
                if agent in acting and self._baseline.plays(agent, episode.module_for(agent))
            }
        if not observations:
            return {}
        number = slot.recording.length + 1
        return self._actor.act(number, observations, rewards, self._by_agent(infos))

    def _by_agent(self, value: Any) -> dict[Any, Any]:
        return dict(value.items()) if self._is_multi_agent else {None: value}
