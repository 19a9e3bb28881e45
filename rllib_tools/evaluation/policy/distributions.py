"""Works out probabilities and entropy from what a module gave its action distribution."""

import contextlib
import math
from typing import Any

import torch
from gymnasium.spaces import Discrete
from ray.rllib.core.distribution.torch.torch_distribution import TorchSquashedGaussian
from ray.rllib.core.rl_module.rl_module import RLModule
from ray.rllib.utils.numpy import SMALL_NUMBER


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
