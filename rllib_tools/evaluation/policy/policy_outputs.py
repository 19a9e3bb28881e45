"""Records what the policy thought at each step of an evaluation.

The env's observations will not do for that: behind a filter, frame stacking or an LSTM the module
sees something else. So we note the very batches that the module gets, and ask the critic about all
of them at once.
"""

import contextlib
import weakref
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, cast

import numpy as np
import torch
import tree
from gymnasium.spaces import Box, Discrete
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core import DEFAULT_MODULE_ID, Columns
from ray.rllib.core.rl_module.apis import QNetAPI, ValueFunctionAPI
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModule
from ray.rllib.core.rl_module.rl_module import RLModule, RLModuleSpec
from ray.rllib.utils.torch_utils import convert_to_torch_tensor

from rllib_tools.capture.tap import Tap
from rllib_tools.compat import private
from rllib_tools.compat.patches import Batch, Episodes, extend_pipelines
from rllib_tools.episodes.episode import Episode, with_fields
from rllib_tools.episodes.stacking import as_float
from rllib_tools.evaluation.policy.connectors import pipelines_of
from rllib_tools.evaluation.policy.generators import Generators
from rllib_tools.runtime.weights import Weights

Outputs = dict[str, np.ndarray]
# Inputs wait for the critic until they take up this much, since images are large.
_MAX_WAITING_BYTES = 2**25
_FULL_MODULES: "weakref.WeakKeyDictionary[RLModule, RLModule]" = weakref.WeakKeyDictionary()


class _Place(NamedTuple):
    """An action's place: the episode's index in the evaluation, the agent, and the env step."""

    episode: int
    agent: Hashable
    step: int


@dataclass
class _Waiting:
    """What one module was given and gave. `rows` picks the real steps out of the batches."""

    batches: list[Batch] = field(default_factory=list)
    num_rows: int = 0
    num_bytes: int = 0
    rows: list[int] = field(default_factory=list)
    places: list[_Place] = field(default_factory=list)
    actions: list[object] = field(default_factory=list)
    dist_inputs: list[np.ndarray] = field(default_factory=list)


class NoteInputs(ConnectorV2):
    """Stands last before the module."""

    latest: Batch
    rows: dict[str, list[tuple[str, Hashable]]]

    def __call__(self, *, batch: Batch, shared_data: Any = None, **kwargs: Any) -> Batch:
        # A copy of the structure, in which a module may replace things.
        self.latest = {
            key: dict(each) if isinstance(each, dict) else each for key, each in batch.items()
        }
        self.rows = private.agents_by_row(shared_data)
        return batch


class NoteActions(ConnectorV2):
    """Stands last before the env."""

    recorder: "PolicyRecorder"

    def __call__(self, *, batch: Batch, episodes: Any, **kwargs: Any) -> Batch:
        self.recorder.guarded_note(batch, episodes)
        return batch


class PolicyRecorder:
    """Lives for one evaluation on one runner. A fault in it costs the outputs, and no episode."""

    def __init__(self, tap: Tap, weights: Weights) -> None:
        self._tap = tap
        self._weights = weights
        self._multi_agent = isinstance(tap.runner.module, MultiRLModule)
        self._inputs, self._actions = NoteInputs(), NoteActions()
        self._actions.recorder = self
        self._critics: dict[str, RLModule] = {}
        self._waiting: dict[str, _Waiting] = defaultdict(_Waiting)
        self._found: dict[int, dict[Hashable, dict[int, Outputs]]] = {}

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Goes around one batch of episodes."""
        self._found = defaultdict(lambda: defaultdict(dict))
        pipelines = list(pipelines_of(self._tap.runner).values())
        with extend_pipelines(pipelines, [self._inputs, self._actions]):
            yield
        for name in list(self._waiting):
            self._tap.listeners.guard(self._work_out, name)

    def guarded_note(self, outputs: Batch, episodes: Episodes) -> None:
        self._tap.listeners.guard(self._note, outputs, episodes)

    def with_outputs(self, episode: Episode) -> Episode:
        return with_fields(episode, policy=self._outputs_of(episode) or None)

    def _outputs_of(self, episode: Episode) -> dict[Any, Any]:
        found = self._found.pop(episode.index or 0, {})
        if episode.agents is None:
            rewards = list(map(as_float, episode.rewards))
            return self._columns(found.get(None, {}), episode.length, rewards, DEFAULT_MODULE_ID)
        by_agent = {}
        for agent, by_step in found.items():
            own = episode.agents[agent]
            rewards = [as_float(step.get(agent, 0.0)) for step in episode.rewards]
            if columns := self._columns(by_step, own["length"], rewards, own["module"]):
                by_agent[agent] = {"steps": np.array(sorted(by_step)), **columns}
        return by_agent

    def _columns(
        self, by_step: dict[int, Outputs], length: int, rewards: Sequence[float], module: str
    ) -> Outputs:
        if not by_step or len(by_step) != length:
            return {}
        steps = sorted(by_step)
        rows = [by_step[step] for step in steps]
        names = [name for name in rows[0] if all(name in row for row in rows)]
        columns = {name: np.array([row[name] for row in rows]) for name in names}
        # An agent's step lasts until its next action, and is discounted as one.
        earned = np.add.reduceat(rewards, steps).tolist()
        gamma, following = self._tap.runner.config.get_config_for_module(module).gamma, 0.0
        to_go = [following := reward + gamma * following for reward in reversed(earned)]
        return {**columns, "return_to_go": np.array(to_go[::-1])}

    def _note(self, outputs: Batch, episodes: Episodes) -> None:
        slots = self._tap.attach().slots
        inputs = self._inputs.latest
        rows: dict[str, list[tuple[int, Hashable]]]
        if self._multi_agent:
            envs = {episode.id_: env for env, episode in enumerate(episodes)}
            rows = {
                name: [(envs.get(id_, -1), agent) for id_, agent in own]
                for name, own in self._inputs.rows.items()
            }
        else:
            inputs = {DEFAULT_MODULE_ID: inputs}
            rows = {DEFAULT_MODULE_ID: [(env, None) for env in range(len(slots))]}
        actions, dist_inputs = outputs[Columns.ACTIONS], outputs.get(Columns.ACTION_DIST_INPUTS)
        for name, own in rows.items():
            waiting = self._waiting[name]
            for row, (env, agent) in enumerate(own, waiting.num_rows):
                slot = slots[env]
                # The other rows are of sub-envs that idle, or are about to be reset.
                if env < 0 or slot.recording is None or slot.assignment is None:
                    continue
                if self._multi_agent and agent not in actions[env]:
                    continue  # older Rays give the module a row for an agent that has just left
                waiting.rows.append(row)
                waiting.places.append(_Place(slot.assignment.index, agent, slot.recording.length))
                waiting.actions.append(self._own(actions, env, agent))
                if dist_inputs is not None and (not self._multi_agent or agent in dist_inputs[env]):
                    waiting.dist_inputs.append(self._own(dist_inputs, env, agent))
            waiting.batches.append(inputs[name])
            waiting.num_rows += len(own)
            waiting.num_bytes += _size(inputs[name])
            if waiting.num_bytes > _MAX_WAITING_BYTES:
                self._work_out(name)

    def _own(self, column: Any, env: int, agent: Hashable) -> Any:
        """A copy, since an env may change its action in place."""
        if self._multi_agent:
            return tree.map_structure(np.array, column[env][agent])
        if isinstance(column, np.ndarray | list):  # RLlib batches only the actions again
            return np.array(column[env])
        return tree.map_structure(lambda leaf: np.array(leaf[env]), column)

    def _work_out(self, name: str) -> None:
        waiting = self._waiting.pop(name)
        if not waiting.rows:
            return
        runner = self._tap.runner
        module = cast(
            RLModule, cast(Any, runner.module)[name] if self._multi_agent else runner.module
        )
        actions = convert_to_torch_tensor(_stacked(waiting.actions), private.device(runner))
        found: dict[str, torch.Tensor] = {}
        # A module that is built, or that draws noise, must not move the generator that explores.
        with torch.no_grad(), Generators().in_use():
            if waiting.dist_inputs:
                given = convert_to_torch_tensor(
                    np.array(waiting.dist_inputs), private.device(runner)
                )
                found |= _of_distribution(module, given, actions)
            if isinstance(module, ValueFunctionAPI | QNetAPI):
                found |= (
                    self._tap.listeners.guard(self._of_critic, name, module, waiting, actions) or {}
                )
        arrays = {key: value.cpu().numpy() for key, value in found.items()}
        for row, place in enumerate(waiting.places):
            own = {key: array[row] for key, array in arrays.items()}
            self._found[place.episode][place.agent][place.step] = own

    def _of_critic(
        self, name: str, module: RLModule, waiting: _Waiting, actions: torch.Tensor
    ) -> dict[str, torch.Tensor]:
        batch = tree.map_structure(lambda *parts: torch.cat(parts)[waiting.rows], *waiting.batches)
        critic = self._critic(name, module)
        if isinstance(critic, ValueFunctionAPI):
            return {
                "value": cast(torch.Tensor, critic.compute_values(batch)).reshape(len(waiting.rows))
            }
        if isinstance(space := module.action_space, Box):
            # SAC's greedy action is not squashed, so it can lie beyond the one that the env gets.
            config = self._tap.runner.config
            if config.normalize_actions:
                actions = actions.clamp(-1, 1)
            elif config.clip_actions:
                actions = actions.clamp(
                    actions.new_tensor(space.low), actions.new_tensor(space.high)
                )
        q_values: Any = cast(QNetAPI, critic).compute_q_values({**batch, Columns.ACTIONS: actions})
        q_values = q_values["qf_preds"] if isinstance(q_values, dict) else q_values
        shape = (-1,) if isinstance(module.action_space, Discrete) else ()
        return {"q_values": q_values.reshape(len(waiting.rows), *shape)}

    def _critic(self, name: str, module: RLModule) -> RLModule:
        """A runner's own module has only the layers that choose actions."""
        if not module.inference_only:
            return module
        if name not in self._critics:
            if module not in _FULL_MODULES:
                full = replace(RLModuleSpec.from_module(module), inference_only=False).build()
                cast(torch.nn.Module, full).to(private.device(self._tap.runner))
                _FULL_MODULES[module] = full
            _FULL_MODULES[module].set_state(self._weights[name])
            self._critics[name] = _FULL_MODULES[module]
        return self._critics[name]


def _of_distribution(
    module: RLModule, given: torch.Tensor, actions: Any
) -> dict[str, torch.Tensor]:
    """RLlib's own `action_logp` is 0 when it does not explore."""
    distribution: Any = module.get_exploration_action_dist_cls().from_logits(given)
    found = {"log_prob": distribution.logp(actions)}
    # SAC's squashed Gaussian has no entropy.
    with contextlib.suppress(NotImplementedError, ValueError):
        found["entropy"] = distribution.entropy()
    if isinstance(module.action_space, Discrete):
        choices = (torch.full_like(actions, each) for each in range(int(module.action_space.n)))
        found["probs"] = torch.stack([distribution.logp(each).exp() for each in choices], dim=-1)
    return found


def _stacked(actions: list[object]) -> object:
    if isinstance(actions[0], np.ndarray | np.generic):
        return np.array(actions)
    return tree.map_structure(lambda *leaves: np.array(leaves), *actions)


def _size(batch: object) -> int:
    if isinstance(batch, dict | tuple):
        return sum(map(_size, batch.values() if isinstance(batch, dict) else batch))
    return getattr(batch, "nbytes", 0)
