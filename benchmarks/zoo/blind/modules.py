"""Custom RLModules: two correct ones, and variants with one bug each."""

import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import nn


def with_module(config, module_class):
    """Makes the config train `module_class`."""
    return config.rl_module(rl_module_spec=RLModuleSpec(module_class=module_class))


def mlp(inputs, outputs):
    """Two hidden layers of 64."""
    hidden = [nn.Linear(inputs, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh()]
    return nn.Sequential(*hidden, nn.Linear(64, outputs))


class ActorCritic(TorchRLModule, ValueFunctionAPI):
    """Separate networks for the logits of discrete actions and for the value."""

    def setup(self):
        self.actor = mlp(self.observation_space.shape[0], int(self.action_space.n))
        self.critic = mlp(self.observation_space.shape[0], 1)

    def logits(self, observations):
        return self.actor(observations)

    def _forward(self, batch, **kwargs):
        return {Columns.ACTION_DIST_INPUTS: self.logits(batch[Columns.OBS])}

    def compute_values(self, batch, embeddings=None):
        return self.critic(batch[Columns.OBS]).squeeze(-1)


class SoftmaxHead(ActorCritic):
    """Returns probabilities as the inputs of the action distribution."""

    def logits(self, observations):
        return self.actor(observations).softmax(-1)


class ListedLayers(ActorCritic):
    """Keeps the layers of the actor in a plain list."""

    def setup(self):
        super().setup()
        self.layers = list(self.actor)
        del self.actor

    def logits(self, observations):
        for layer in self.layers:
            observations = layer(observations)
        return observations


class Masked(ActorCritic):
    """Rules out the actions whose flag, at the end of the observation, is 0."""

    def logits(self, observations):
        allowed = observations[..., -int(self.action_space.n) :]
        return self.actor(observations) + torch.log(allowed).clamp(min=-1e9)


class MultipliedMask(ActorCritic):
    """Multiplies the logits by the flags."""

    def logits(self, observations):
        return self.actor(observations) * observations[..., -int(self.action_space.n) :]


class GreedySampler(ActorCritic):
    """Picks the best action in the forward pass that both inference and exploration use."""

    def _forward(self, batch, **kwargs):
        logits = self.logits(batch[Columns.OBS])
        actions = logits.argmax(-1)
        return {
            Columns.ACTION_DIST_INPUTS: logits,
            Columns.ACTIONS: actions,
            Columns.ACTION_LOGP: logits.log_softmax(-1).gather(-1, actions[..., None])[..., 0],
        }
