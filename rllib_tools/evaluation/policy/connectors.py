"""Reads, writes and holds the state of connectors one by one.

A pipeline's own `get_state` and `merge_states` go by class name and by position, and so lose or
mix up the state of some connectors.
"""

import copy
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, cast

from ray.rllib.connectors.connector_pipeline_v2 import ConnectorPipelineV2
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.core import COMPONENT_ENV_TO_MODULE_CONNECTOR, COMPONENT_MODULE_TO_ENV_CONNECTOR
from ray.rllib.utils.checkpoints import Checkpointable

from rllib_tools.compat import private
from rllib_tools.compat.types import Runner, State
from rllib_tools.episodes.codec.fingerprint import fingerprint
from rllib_tools.evaluation.policy import connectors

COMPONENTS = (COMPONENT_ENV_TO_MODULE_CONNECTOR, COMPONENT_MODULE_TO_ENV_CONNECTOR)


class ConnectorKey(NamedTuple):
    """Names the same connector on each runner."""

    path: tuple[str, ...]  # where a runner's state has it: the component, then class names
    twin: int  # how many connectors with that path come before it

    @property
    def name(self) -> str:
        return self.path[-1]


Pipelines = Mapping[str, ConnectorPipelineV2]
States = dict[ConnectorKey, dict[Any, Any]]


def pipelines_of(runner: Runner) -> Pipelines:
    components = dict(cast(Checkpointable, runner).get_checkpointable_components())
    return {name: cast(ConnectorPipelineV2, components[name]) for name in COMPONENTS}


def every(pipelines: Pipelines) -> Iterator[tuple[tuple[str, ...], ConnectorV2]]:
    """Yields all connectors in order, each with its path as a `ConnectorKey` has it."""
    for name, pipeline in pipelines.items():
        for connector in pipeline.connectors:
            own = type(connector).__name__
            if isinstance(connector, ConnectorPipelineV2):
                yield from (((name, *path), each) for path, each in every({own: connector}))
            else:
                yield (name, own), connector


def has_state(kind: type[ConnectorV2]) -> bool:
    return kind.get_state is not ConnectorV2.get_state


def stateful(pipelines: Pipelines) -> dict[ConnectorKey, ConnectorV2]:
    found = {}
    seen: Counter[tuple[str, ...]] = Counter()
    for path, connector in every(pipelines):
        if has_state(type(connector)):
            found[ConnectorKey(path, seen[path])] = connector
            seen[path] += 1
    return found


def get_states(pipelines: Pipelines) -> States:
    return {key: copy.deepcopy(each.get_state()) for key, each in stateful(pipelines).items()}


def set_states(pipelines: Pipelines, states: States) -> None:
    for key, connector in stateful(pipelines).items():
        state = states.get(key)
        if state and isinstance(connector, MeanStdFilter):
            # It raises on an agent that its own env does not have.
            state = {agent: state[agent] for agent in connector.get_state() if agent in state}
        if state:
            connector.set_state(copy.deepcopy(state))


def nested(states: States) -> State:
    """The states as a runner's `get_state` gives them. Of twins, that has only the last."""
    tree: State = {component: {} for component in COMPONENTS}
    for key, state in states.items():
        if state:
            parent = tree
            for name in key.path[:-1]:
                parent = parent.setdefault(name, {})
            parent[key.name] = copy.deepcopy(state)
    return tree


def agents_seen(state: Mapping[Any, Any]) -> set[Any]:
    """The agents of whom a `MeanStdFilter` has statistics. A single agent is None."""
    return {
        agent
        for agent, own in state.items()
        if any(stats["num_pushes"] for stats in own["running_stats"])
    }


def may_drift(states: States | None) -> bool:
    """Whether a connector has state that we cannot freeze, and so may learn as it plays."""
    return any(key.name != MeanStdFilter.__name__ for key in states or {})


def to_plain(states: States) -> list[State]:
    """The states as lists and dicts, since a checkpoint must not depend on our classes."""
    return [
        {"path": list(key.path), "twin": key.twin, "state": each} for key, each in states.items()
    ]


def from_plain(stored: list[State]) -> States:
    return {ConnectorKey(tuple(each["path"]), each["twin"]): each["state"] for each in stored}


class HeldConnectors:
    """A runner's connectors during one evaluation.

    A `MeanStdFilter` is frozen. Any other connector is set back before each batch. With None for
    training's `states`, the connectors are left alone.
    """

    def __init__(
        self, runner: Runner, states: connectors.States | None, warn: Callable[[str, str], None]
    ) -> None:
        self._pipelines = connectors.pipelines_of(runner)
        self._warn = warn
        self._frozen: list[tuple[MeanStdFilter, bool]] = []
        self._agents_seen: list[set[Hashable]] = []
        self._others: connectors.States = {}
        connectors.set_states(self._pipelines, states or {})
        for key, connector in connectors.stateful(self._pipelines).items():
            if states is None:
                warn(
                    "own connector state",
                    f"With broadcast_env_runner_states=False, {key.name} does not get training's "
                    "state. It learns from the evaluation's own episodes.",
                )
            elif isinstance(connector, MeanStdFilter):
                self._hold_filter(connector, states.get(key, {}))
            elif states.get(key):
                self._others[key] = states[key]

    @property
    def may_drift(self) -> bool:
        """Whether a connector could learn from one episode, and so change the next."""
        return bool(self._others)

    def set_back(self) -> None:
        connectors.set_states(self._pipelines, self._others)

    def check_drift(self) -> None:
        """Warns of a connector that has learnt, after several sub-envs went through it together."""
        now = connectors.stateful(self._pipelines)
        for key, trainings in self._others.items():
            if fingerprint(now[key].get_state()) != fingerprint(trainings):
                self._warn(
                    f"drift {key}",
                    f"{key.name} changes its state during an evaluation, so an episode depends on "
                    "those played beside it. To start each from training's state, set "
                    "evaluation_config={'num_envs_per_env_runner': 1}.",
                )

    def check_agents(self, agents: Iterable[Hashable]) -> None:
        for agent in agents:
            if any(not seen & {agent, None} for seen in self._agents_seen):
                self._warn(
                    f"unseen agent {agent!r}",
                    f"Training's MeanStdFilter has no statistics of agent {agent!r}, so in "
                    "evaluation that agent's observations are clipped to nonsense. Let it play in "
                    "training too.",
                )

    def release(self) -> None:
        """Lets the filters learn again. A factory may have given the same filter to training."""
        for connector, learnt in self._frozen:
            private.set_filter_learns(connector, learnt)

    def _hold_filter(self, connector: MeanStdFilter, state: dict[Hashable, object]) -> None:
        seen = connectors.agents_seen(state)
        if seen:
            self._frozen.append((connector, private.set_filter_learns(connector, False)))
            self._agents_seen.append(seen)
        else:
            # Frozen, it would divide by a deviation of 0.
            self._warn(
                "empty filter",
                "Training's MeanStdFilter has seen nothing, so it is not frozen, and learns from "
                "the evaluation's own episodes. That is expected before the first iteration and "
                "in offline training.",
            )
