"""Works out probabilities and entropy from what a module gave its action distribution."""

import contextlib
import math
from typing import Any

import torch
from gymnasium.spaces import Discrete
from ray.rllib.core.distribution.torch.torch_distribution import TorchSquashedGaussian
from ray.rllib.core.rl_module.rl_module import RLModule
from ray.rllib.utils.numpy import MAX_LOG_NN_OUTPUT, MIN_LOG_NN_OUTPUT, SMALL_NUMBER


def distribution_outputs(
    module: RLModule, logits: torch.Tensor, actions: Any, *, explored: bool
) -> dict[str, torch.Tensor]:
    """The series `log_prob`, `entropy` and `probs`, as far as this distribution has them.

    RLlib's own `action_logp` will not do, since it is 0 when RLlib does not explore.
    """
    distribution: Any = module.get_exploration_action_dist_cls().from_logits(logits)
    if not isinstance(distribution, TorchSquashedGaussian):
        found = {"log_prob": distribution.logp(actions)}
    elif explored:
        found = {"log_prob": _log_prob_of_squashed_sample(distribution, actions)}
    else:
        found = {"log_prob": _log_prob_of_squashed_mean(logits)}
    # SAC's squashed Gaussian has no entropy.
    with contextlib.suppress(NotImplementedError, ValueError):
        found["entropy"] = distribution.entropy()
    if isinstance(module.action_space, Discrete):
        choices = [torch.full_like(actions, each) for each in range(int(module.action_space.n))]
        found["probs"] = torch.stack([distribution.logp(each).exp() for each in choices], dim=-1)
    return found


def _log_prob_of_squashed_sample(distribution: Any, actions: torch.Tensor) -> torch.Tensor:
    """NaN for an action that was rounded to a bound, since the sample behind it is lost."""
    is_at_bound = (actions.abs() >= 1 - SMALL_NUMBER).any(dim=-1)
    log_prob: torch.Tensor = distribution.logp(actions)
    return log_prob.masked_fill(is_at_bound, math.nan)


def _log_prob_of_squashed_mean(logits: torch.Tensor) -> torch.Tensor:
    """The log-density at tanh(mean).

    RLlib's greedy action is the mean itself, which can lie outside (-1, 1), where there is none.
    """
    mean, log_std = logits.chunk(2, dim=-1)
    log_std = log_std.clamp(MIN_LOG_NN_OUTPUT, MAX_LOG_NN_OUTPUT)
    gaussian_at_mean = -log_std - math.log(2 * math.pi) / 2
    # log(1 - tanh(mean)²), in a form that stays finite for a large mean.
    log_slope = 2 * (math.log(2) - torch.logaddexp(mean, -mean))
    return (gaussian_at_mean - log_slope).sum(dim=-1)
