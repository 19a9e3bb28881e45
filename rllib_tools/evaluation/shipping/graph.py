"""One agent's greedy policy as a torch module, from the env's observation to the env's action."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import tree
from gymnasium import spaces
from ray.rllib.connectors.env_to_module import FlattenObservations, MeanStdFilter
from ray.rllib.core import Columns
from ray.rllib.utils.filter import RunningStat
from ray.rllib.utils.numpy import SMALL_NUMBER
from ray.rllib.utils.spaces.space_utils import get_base_struct_from_space

from rllib_tools.compat import private
from rllib_tools.episodes.normalisation import Moments
from rllib_tools.evaluation.policy import connectors
from rllib_tools.evaluation.shipping.parts import Parts, scale_of

Transform = Callable[[Any], Any]
# RLlib's own connectors that only move data about, or whose work `Graph.forward` does.
_PLUMBING = {
    *("AddObservationsFromEpisodesToBatch", "AddTimeDimToBatchAndZeroPad", "AgentToModuleMapping"),
    *("AddStatesFromEpisodesToBatch", "BatchIndividualItems", "NumpyToTensor", "GetActions"),
    *("TensorToNumpy", "UnBatchToIndividualItems", "ModuleToAgentUnmapping"),
    *("RemoveSingleTsTimeRankFromBatch", "NormalizeAndClipActions", "ListifyDataForVectorEnv"),
}


class Graph(torch.nn.Module):
    """Takes a tensor for each of `inputs`, and returns one for each of `outputs`."""

    def __init__(self, parts: Parts, agent: Any, module: Any, moments: Moments | None) -> None:
        super().__init__()
        self.module, self._config = module, parts.config
        self._observations = get_base_struct_from_space(parts.observation_spaces[agent])
        self._actions = get_base_struct_from_space(parts.action_spaces[agent])
        self._transforms = [] if moments is None else [_normaliser(moments)]
        for _, connector in connectors.every(parts.pipelines):
            self._transforms += _transforms_of(connector, agent)
        self._initial = module.get_initial_state() if module.is_stateful() else {}
        self.inputs = _names("observation", self._observations)
        self.outputs = _names("action", self._actions)
        self.state_size = sum(np.prod(each.shape) for each in tree.flatten(self._initial))
        if self.state_size:
            self.inputs, self.outputs = [*self.inputs, "state_in"], [*self.outputs, "state_out"]

    def feed(self, observations: list[Any]) -> dict[str, np.ndarray]:
        """A batch of the env's observations by input, with the state of an episode's start."""
        leaves = zip(
            *(tree.flatten_up_to(self._observations, e) for e in observations), strict=True
        )
        own = zip(leaves, tree.flatten(self._observations), strict=True)
        arrays = [np.array(values, space.dtype) for values, space in own]
        arrays.append(np.zeros((len(observations), self.state_size), np.float32))
        return dict(zip(self.inputs, arrays, strict=False))

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        given = list(tensors)
        state = given.pop() if self.state_size else None
        observations = tree.unflatten_as(self._observations, given)
        for transform in self._transforms:
            observations = transform(observations)
        # As RLlib's `NumpyToTensor` does.
        observations = tree.map_structure(
            lambda each: each.float() if each.is_floating_point() else each, observations
        )
        batch = {Columns.OBS: observations}
        if state is not None:
            with_time = tree.map_structure(lambda each: each[:, None], observations)
            batch = {Columns.OBS: with_time, Columns.STATE_IN: self._unpacked(state)}
        outputs = self.module.forward_inference(batch)
        actions = outputs.get(Columns.ACTIONS)
        if actions is None:
            kind = self.module.get_inference_action_dist_cls()
            distribution = kind.from_logits(outputs[Columns.ACTION_DIST_INPUTS])
            actions = distribution.to_deterministic().sample()
        leaves = [each if state is None else each[:, 0] for each in tree.flatten(actions)]
        for_env = map(self._for_env, leaves, tree.flatten(self._actions))
        return *for_env, *([] if state is None else [self._packed(outputs[Columns.STATE_OUT])])

    def _unpacked(self, state: torch.Tensor) -> Any:
        """The state is held as its distance from the initial one, so zeros start an episode."""
        initial = list(map(torch.as_tensor, tree.flatten(self._initial)))
        pieces = zip(state.split([each.numel() for each in initial], 1), initial, strict=True)
        shaped = [piece.reshape(-1, *first.shape) + first for piece, first in pieces]
        return tree.unflatten_as(self._initial, shaped)

    def _packed(self, state: Any) -> torch.Tensor:
        pairs = zip(tree.flatten(state), tree.flatten(self._initial), strict=True)
        return torch.cat([(now - torch.as_tensor(first)).flatten(1) for now, first in pairs], 1)

    def _for_env(self, action: torch.Tensor, space: Any) -> torch.Tensor:
        """What RLlib's `NormalizeAndClipActions` does."""
        if isinstance(space, spaces.Box):
            low, high = torch.as_tensor(space.low), torch.as_tensor(space.high)
            if self._config.normalize_actions and space.is_bounded():
                is_float = low.is_floating_point()
                scaled = low + (action + 1.0) * (high - low) / 2.0
                action = scaled.clamp(low, high) if is_float else low + action
            elif self._config.clip_actions and not self._config.normalize_actions:
                action = action.clamp(low, high)
        return action.to(torch.as_tensor(np.zeros(1, space.dtype)).dtype)


def _names(root: str, structure: Any) -> list[str]:
    return ["/".join([root, *map(str, path)]) for path, _ in tree.flatten_with_path(structure)]


def _transforms_of(connector: Any, agent: Any) -> list[Transform]:
    kind = type(connector)
    if kind.__name__ in _PLUMBING and kind.__module__.startswith("ray.rllib.connectors"):
        return []
    space = connector.input_observation_space
    structure = get_base_struct_from_space(space if agent is None else space[agent])
    if kind is MeanStdFilter:
        return [_filter(connector, connector.get_state()[agent], structure)]
    # Later versions of Ray give a `partial` of the class under this name.
    if kind is getattr(FlattenObservations, "func", FlattenObservations) and private.flattens_all(
        connector
    ):
        return [lambda observations: _flattened(observations, structure)]
    raise ValueError(
        f"The connector {kind.__name__} cannot go into an ONNX graph, and the policy would be "
        "another without it. Use `load_policy`, or move its work into the module."
    )


def _normaliser(moments: Moments) -> Transform:
    mean, scale = torch.as_tensor(moments["mean"]), torch.as_tensor(scale_of(moments))
    return lambda observations: ((observations.double() - mean) / scale).float()


def _filter(connector: MeanStdFilter, state: dict[str, Any], structure: Any) -> Transform:
    statistics = list(map(RunningStat.from_state, state["running_stats"]))

    def of_leaf(values: torch.Tensor, space: Any, running: RunningStat) -> torch.Tensor:
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            return values
        result = values.double()
        if connector.de_mean_to_zero:
            result = result - torch.as_tensor(running.mean)
        if connector.de_std_to_one:
            result = result / torch.as_tensor(running.std + SMALL_NUMBER)
        if limit := connector.clip_by_value:
            result = result.clamp(-limit, limit)
        return result.to(values.dtype)

    return lambda observations: tree.unflatten_as(
        structure,
        list(map(of_leaf, tree.flatten(observations), tree.flatten(structure), statistics)),
    )


def _flattened(observations: Any, structure: Any) -> torch.Tensor:
    columns = []
    for values, space in zip(tree.flatten(observations), tree.flatten(structure), strict=True):
        rows = values.reshape(values.shape[0], -1)
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
            columns += [rows[:, at : at + 1] == torch.arange(n) for at, n in enumerate(sizes)]
        else:
            columns.append(rows)
    return torch.cat([each.float() for each in columns], 1)
