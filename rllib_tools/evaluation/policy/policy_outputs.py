"""Records the policy's probabilities, entropy and values at each step of an evaluation.

The env's observations will not do for that: behind a filter, frame stacking or an LSTM the module
sees something else. So we note the very batches that the module gets, and ask the critic about all
of them at once.
"""

import contextlib
import dataclasses
import itertools
import math
import weakref
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
import torch
import tree
from gymnasium.spaces import Box, Discrete
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core import DEFAULT_MODULE_ID, Columns
from ray.rllib.core.distribution.torch.torch_distribution import TorchSquashedGaussian
from ray.rllib.core.rl_module.apis import QNetAPI, ValueFunctionAPI
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModule
from ray.rllib.core.rl_module.rl_module import RLModule, RLModuleSpec
from ray.rllib.utils.numpy import SMALL_NUMBER
from ray.rllib.utils.torch_utils import convert_to_torch_tensor

from rllib_tools.capture.tap import Tap
from rllib_tools.compat import private
from rllib_tools.compat.patches import Batch, Episodes, extend_pipelines
from rllib_tools.compat.types import Runner
from rllib_tools.episodes.episode import Episode, with_fields
from rllib_tools.episodes.stacking import as_float
from rllib_tools.evaluation.policy.connectors import pipelines_of
from rllib_tools.evaluation.policy.generators import Generators
from rllib_tools.evaluation.policy.policy_state import modules_of
from rllib_tools.runtime.weights import Weights
from rllib_tools.support.env_config import copied

Outputs = dict[str, np.ndarray]
# Inputs wait for the critic until they take up this much, since images are large.
_MAX_WAITING_BYTES = 2**25
# For each module of a runner, one that has all its layers. It is kept between evaluations.
_FULL_MODULES: "weakref.WeakKeyDictionary[RLModule, RLModule]" = weakref.WeakKeyDictionary()


@dataclass
class _Waiting:
    """One module's inputs and actions, held until its outputs are computed in one batch."""

    batches: list[Batch] = field(default_factory=list)
    num_rows: int = 0
    num_bytes: int = 0
    # The rows of the batches that are real steps. The later lists have an item for each.
    rows: list[int] = field(default_factory=list)
    places: list[tuple[int, Hashable, int]] = field(default_factory=list)
    actions: list[object] = field(default_factory=list)
    dist_inputs: list[np.ndarray] = field(default_factory=list)


class NoteInputs(ConnectorV2):
    """A connector that notes the batch that the module gets. It stands last before the module."""

    latest: Batch
    rows: dict[str, list[tuple[str, Hashable]]]

    def __call__(self, *, batch: Batch, shared_data: Any = None, **kwargs: Any) -> Batch:
        self.latest = copied(batch)  # a module may pop keys, as RLlib's action masking does
        self.rows = private.agents_by_row(shared_data)
        return batch


class NoteActions(ConnectorV2):
    """A connector that hands the module's outputs to a recorder. It stands last before the env."""

    note: Callable[[Batch, Episodes], object]

    def __call__(self, *, batch: Batch, episodes: Any, **kwargs: Any) -> Batch:
        self.note(batch, episodes)
        return batch


class PolicyRecorder:
    """Gathers the policy's outputs on one runner, for one evaluation.

    A fault in it costs the outputs, and no episode.
    """

    def __init__(self, tap: Tap, weights: Weights) -> None:
        self._tap = tap
        self._multi_agent = isinstance(tap.runner.module, MultiRLModule)
        self._inputs, self._actions = NoteInputs(), NoteActions()
        self._actions.note = lambda *given: tap.listeners.guard(self._note, *given)
        self._critics = Critics(tap.runner, weights)
        self._waiting: dict[str, _Waiting] = defaultdict(_Waiting)
        # By an action's place: the episode's index, the agent, and the env step.
        self._found: dict[int, dict[Hashable, dict[int, Outputs]]] = {}

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        self._found = defaultdict(lambda: defaultdict(dict))
        pipelines = list(pipelines_of(self._tap.runner).values())
        with extend_pipelines(pipelines, [self._inputs, self._actions]):
            yield
        for name in list(self._waiting):
            self._tap.listeners.guard(self._work_out, name)

    def with_outputs(self, episode: Episode) -> Episode:
        """The episode with its field `policy`. Call it after `watching` has ended."""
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
            columns = self._columns(by_step, own["length"], rewards, own["module"])
            if columns:
                by_agent[agent] = {"steps": np.array(sorted(by_step)), **columns}
        return by_agent

    def _columns(
        self, by_step: dict[int, Outputs], length: int, rewards: Sequence[float], module: str
    ) -> Outputs:
        """One agent's series. There are none unless each of its steps was noted."""
        if not by_step or len(by_step) != length:
            return {}
        steps = sorted(by_step)
        rows = [by_step[step] for step in steps]
        names = [name for name in rows[0] if all(name in row for row in rows)]
        columns = {name: np.array([row[name] for row in rows]) for name in names}
        # An agent's step lasts until its next action, and is discounted as one.
        earned = np.add.reduceat(rewards, steps).tolist()
        gamma = self._tap.runner.config.get_config_for_module(module).gamma
        backwards = itertools.accumulate(reversed(earned), lambda later, now: now + gamma * later)
        return {**columns, "return_to_go": np.array(list(backwards)[::-1])}

    def _note(self, outputs: Batch, episodes: Episodes) -> None:
        slots = self._tap.attach().slots
        inputs = self._inputs.latest
        if not self._multi_agent:
            inputs = {DEFAULT_MODULE_ID: inputs}
        actions, dist_inputs = outputs[Columns.ACTIONS], outputs.get(Columns.ACTION_DIST_INPUTS)
        for name, owners in self._owners_of_rows(episodes).items():
            waiting = self._waiting[name]
            for row, (env, agent) in enumerate(owners, waiting.num_rows):
                slot = slots[env]
                # The other rows are of sub-envs that idle, or are about to be reset.
                if env < 0 or slot.recording is None or slot.assignment is None:
                    continue
                if not self._has(actions, env, agent):
                    continue  # older Rays give the module a row for an agent that has just left
                waiting.rows.append(row)
                waiting.places.append((slot.assignment.index, agent, slot.recording.length))
                waiting.actions.append(self._own(actions, env, agent))
                if dist_inputs is not None and self._has(dist_inputs, env, agent):
                    waiting.dist_inputs.append(self._own(dist_inputs, env, agent))
            waiting.batches.append(inputs[name])
            waiting.num_rows += len(owners)
            leaves = tree.flatten(inputs[name])
            waiting.num_bytes += sum(getattr(each, "nbytes", 0) for each in leaves)
            if waiting.num_bytes > _MAX_WAITING_BYTES:
                self._work_out(name)

    def _owners_of_rows(self, episodes: Episodes) -> dict[str, list[tuple[int, Hashable]]]:
        """By module, the sub-env and agent of each row. The sub-env of an ended episode is -1."""
        if not self._multi_agent:
            return {DEFAULT_MODULE_ID: [(env, None) for env in range(self._tap.runner.num_envs)]}
        envs = {episode.id_: env for env, episode in enumerate(episodes)}
        return {
            name: [(envs.get(episode_id, -1), agent) for episode_id, agent in rows]
            for name, rows in self._inputs.rows.items()
        }

    def _has(self, column: Any, env: int, agent: Hashable) -> bool:
        return not self._multi_agent or agent in column[env]

    def _own(self, column: Any, env: int, agent: Hashable) -> Any:
        """One agent's part of a column. It is a copy, since an env may change its action."""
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
        module, device = modules_of(runner)[name], private.device(runner)
        actions = convert_to_torch_tensor(_stacked(waiting.actions), device)
        found: dict[str, torch.Tensor] = {}
        # A module that is built, or that draws noise, must not move the generator that explores.
        with torch.no_grad(), Generators().in_use():
            if waiting.dist_inputs:
                logits = convert_to_torch_tensor(np.array(waiting.dist_inputs), device)
                found |= distribution_outputs(module, logits, actions)
            if isinstance(module, ValueFunctionAPI | QNetAPI):
                values = self._tap.listeners.guard(self._ask_critic, name, module, waiting, actions)
                found |= values or {}
        arrays = {key: value.cpu().numpy() for key, value in found.items()}
        for row, (index, agent, step) in enumerate(waiting.places):
            self._found[index][agent][step] = {key: array[row] for key, array in arrays.items()}

    def _ask_critic(
        self, name: str, module: RLModule, waiting: _Waiting, actions: torch.Tensor
    ) -> dict[str, torch.Tensor]:
        batch = tree.map_structure(lambda *parts: torch.cat(parts)[waiting.rows], *waiting.batches)
        return self._critics.outputs(name, module, batch, actions, len(waiting.rows))


def _stacked(actions: list[object]) -> object:
    if isinstance(actions[0], np.ndarray | np.generic):
        return np.array(actions)
    return tree.map_structure(lambda *leaves: np.array(leaves), *actions)


class Critics:
    def __init__(self, runner: Runner, weights: Weights) -> None:
        self._runner = runner
        self._weights = weights
        self._loaded: dict[str, RLModule | None] = {}

    def outputs(
        self, name: str, module: RLModule, batch: dict[str, Any], actions: torch.Tensor, size: int
    ) -> dict[str, torch.Tensor]:
        if name not in self._loaded:
            self._loaded[name] = self._load(name, module)
        critic = self._loaded[name]
        if critic is None:
            return {}
        with _in_eval_mode(critic):
            if isinstance(critic, ValueFunctionAPI):
                return {"value": cast(torch.Tensor, critic.compute_values(batch)).reshape(size)}
            batch = {**batch, Columns.ACTIONS: self._within_bounds(module, actions)}
            q_values: Any = cast(QNetAPI, critic).compute_q_values(batch)
        if isinstance(q_values, dict):
            q_values = q_values["qf_preds"]
        if isinstance(module.action_space, Discrete):
            return {"q_values": q_values.reshape(size, -1)}
        return {"q_values": q_values.reshape(size)}

    def _load(self, name: str, module: RLModule) -> RLModule | None:
        """The module with its critic. None if the weights lack that, as a frozen opponent's may."""
        if not module.inference_only:
            return module
        if module not in _FULL_MODULES:
            spec = dataclasses.replace(RLModuleSpec.from_module(module), inference_only=False)
            _FULL_MODULES[module] = spec.build()
            cast(torch.nn.Module, _FULL_MODULES[module]).to(private.device(self._runner))
        full = _FULL_MODULES[module]
        full.set_state(self._weights[name])
        return full if full.get_state().keys() <= self._weights[name].keys() else None

    def _within_bounds(self, module: RLModule, actions: torch.Tensor) -> torch.Tensor:
        """SAC's greedy action is not squashed, so it can lie beyond the one that the env gets."""
        space, config = module.action_space, self._runner.config
        if isinstance(space, Box) and config.normalize_actions:
            return actions.clamp(-1, 1)
        if isinstance(space, Box) and config.clip_actions:
            return actions.clamp(actions.new_tensor(space.low), actions.new_tensor(space.high))
        return actions


@contextlib.contextmanager
def _in_eval_mode(module: RLModule) -> Iterator[None]:
    """Turns dropout off, and keeps batch norm to the statistics that it learnt."""
    network = cast(torch.nn.Module, module)
    modes = {part: part.training for part in network.modules()}
    network.eval()
    try:
        yield
    finally:
        for part, was_training in modes.items():
            part.training = was_training


def distribution_outputs(
    module: RLModule, logits: torch.Tensor, actions: Any
) -> dict[str, torch.Tensor]:
    """The series `log_prob`, `entropy` and `probs`, as far as this distribution has them.

    RLlib's own `action_logp` will not do, since it is 0 when RLlib does not explore.
    """
    distribution: Any = module.get_exploration_action_dist_cls().from_logits(logits)
    found = {"log_prob": distribution.logp(actions)}
    if isinstance(distribution, TorchSquashedGaussian):
        # There is no density at a bound or past it, where SAC's greedy action may lie.
        is_at_bound = (actions.abs() >= 1 - SMALL_NUMBER).any(dim=-1)
        found["log_prob"] = found["log_prob"].masked_fill(is_at_bound, math.nan)
    # SAC's squashed Gaussian has no entropy.
    with contextlib.suppress(NotImplementedError, ValueError):
        found["entropy"] = distribution.entropy()
    if isinstance(module.action_space, Discrete):
        choices = [torch.full_like(actions, each) for each in range(int(module.action_space.n))]
        found["probs"] = torch.stack([distribution.logp(each).exp() for each in choices], dim=-1)
    return found
