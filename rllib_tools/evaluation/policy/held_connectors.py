"""Keeps a runner's connectors at training's state while it plays an evaluation."""

from collections.abc import Callable, Hashable, Iterable

from ray.rllib.connectors.env_to_module import MeanStdFilter

from rllib_tools.compat import private
from rllib_tools.compat.types import Runner
from rllib_tools.episodes.codec.fingerprint import fingerprint
from rllib_tools.evaluation.policy import connectors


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
