"""Asks a module for probabilities, entropy and values. A runner's own module has no critic."""

import contextlib
import dataclasses
import math
import weakref
from collections.abc import Iterator
from typing import Any, cast

import torch
from gymnasium.spaces import Box, Discrete
from ray.rllib.core import Columns
from ray.rllib.core.distribution.torch.torch_distribution import TorchSquashedGaussian
from ray.rllib.core.rl_module.apis import QNetAPI, ValueFunctionAPI
from ray.rllib.core.rl_module.rl_module import RLModule, RLModuleSpec
from ray.rllib.utils.numpy import SMALL_NUMBER

from rllib_tools.compat import private
from rllib_tools.compat.types import Runner
from rllib_tools.runtime.weights import Weights

# For each module of a runner, one that has all its layers. It is kept between evaluations.
_FULL_MODULES: "weakref.WeakKeyDictionary[RLModule, RLModule]" = weakref.WeakKeyDictionary()


class Critics:
    def __init__(self, runner: Runner, weights: Weights) -> None:
        self._runner = runner
        self._weights = weights
        self._loaded: dict[str, RLModule | None] = {}

    def outputs(
        self, name: str, module: RLModule, batch: dict[str, Any], actions: torch.Tensor, size: int
    ) -> dict[str, torch.Tensor]:
        """The series `value` or `q_values` for a batch of this size that the module was given."""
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
