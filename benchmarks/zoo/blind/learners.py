"""Custom learners, correct and faulty."""

import torch
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.core.columns import Columns


class WeightPenalty(PPOTorchLearner):
    """Adds 0.05 times the mean square of the weights to the loss."""

    def compute_loss_for_module(self, *, module_id, **kwargs):
        loss = super().compute_loss_for_module(module_id=module_id, **kwargs)
        weights = torch.cat([p.flatten() for p in self.module[module_id].parameters()])
        return loss + 0.05 * self.reduce(weights.square())

    def reduce(self, squares):
        return squares.mean()


class SummedWeightPenalty(WeightPenalty):
    """Sums the squares, with the coefficient that was meant for their mean."""

    def reduce(self, squares):
        return squares.sum()


class PlainLoss(PPOTorchLearner):
    """PPO's clipped loss, written out as a start for changes."""

    def compute_loss_for_module(self, *, module_id, config, batch, fwd_out):
        module = self.module[module_id].unwrapped()
        policy = module.get_train_action_dist_cls().from_logits(fwd_out[Columns.ACTION_DIST_INPUTS])
        ratio = torch.exp(policy.logp(batch[Columns.ACTIONS]) - batch[Columns.ACTION_LOGP])
        advantages, mask = self.advantages(batch), batch[Columns.LOSS_MASK]
        clipped = ratio.clamp(1 - config.clip_param, 1 + config.clip_param)
        policy_loss = -(torch.min(ratio * advantages, clipped * advantages) * mask).mean()
        errors = module.compute_values(batch) - batch[Columns.VALUE_TARGETS]
        value_loss = (errors.square() * mask).mean()
        entropy = policy.entropy().mean()
        logged = {"policy_loss": policy_loss, "vf_loss": value_loss, "entropy": entropy}
        self.metrics.log_dict(logged, key=module_id, window=1)
        return policy_loss + config.vf_loss_coeff * value_loss - config.entropy_coeff * entropy

    def advantages(self, batch):
        return batch[Columns.ADVANTAGES]


class BroadcastLoss(PlainLoss):
    """Has advantages of shape (B, 1), which broadcast against ratios of shape (B,)."""

    def advantages(self, batch):
        return batch[Columns.ADVANTAGES].unsqueeze(-1)
