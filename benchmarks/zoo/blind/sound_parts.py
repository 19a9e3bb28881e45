"""Callbacks, modules, connectors and learners that do something unusual on purpose."""

import collections

import numpy as np
import torch
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core.columns import Columns
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED_LIFETIME
from torch import nn

from benchmarks.zoo.blind.modules import ActorCritic, mlp


class Curriculum(RLlibCallback):
    """Enlarges the yard after iterations 5 and 10."""

    def on_train_result(self, *, algorithm, **kwargs):
        if size := {5: 7, 10: 12}.get(algorithm.iteration):
            for env in algorithm.env_runner.env.unwrapped.envs:
                env.unwrapped.next_size = size


class FrozenEncoder(ActorCritic):
    """Trains heads on fixed features, as one does with a pretrained encoder."""

    def setup(self):
        self.encoder = nn.Sequential(nn.Linear(self.observation_space.shape[0], 64), nn.Tanh())
        self.encoder.requires_grad_(False)
        self.actor, self.critic = mlp(64, int(self.action_space.n)), mlp(64, 1)

    def logits(self, observations):
        return self.actor(self.encoder(observations))

    def compute_values(self, batch, embeddings=None):
        return self.critic(self.encoder(batch[Columns.OBS])).squeeze(-1)


class CriticWarmUp(PPOTorchLearner):
    """Trains only the critic of an `ActorCritic` on the first 3,072 steps."""

    def before_gradient_based_update(self, *, timesteps):
        super().before_gradient_based_update(timesteps=timesteps)
        self.warming_up = timesteps.get(NUM_ENV_STEPS_SAMPLED_LIFETIME, 0) <= 3072

    def compute_loss_for_module(self, *, fwd_out, **kwargs):
        if self.warming_up:
            fwd_out = {key: torch.Tensor.detach(value) for key, value in fwd_out.items()}
        return super().compute_loss_for_module(fwd_out=fwd_out, **kwargs)


class NoveltyBonus(ConnectorV2):
    """Adds a count-based exploration bonus to the rewards of the train batch."""

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.visits = collections.Counter()

    def __call__(self, *, rl_module, batch, episodes, **kwargs):
        for episode in self.single_agent_episode_iterator(episodes, False):
            rewards = np.array(episode.get_rewards(), np.float32)
            for step, observation in enumerate(episode.get_observations()[1:]):
                self.visits[observation.tobytes()] += 1
                rewards[step] += 0.03 / self.visits[observation.tobytes()] ** 0.5
            self.add_n_batch_items(batch, Columns.REWARDS, rewards, len(episode), episode)
        return batch
