"""Modules, connectors and envs with one fault each, for the audit."""

import gymnasium as gym
import numpy as np
import torch
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.torch import TorchRLModule


class Net(TorchRLModule, ValueFunctionAPI):
    """A small actor and critic. `model_config["fault"]` says what is wrong with it."""

    num_calls = 0

    def setup(self):
        self.fault = self.model_config["fault"]
        self.body = torch.nn.Linear(4, 16).requires_grad_(self.fault != "frozen")
        self.noise = torch.nn.Dropout(0.3 * (self.fault == "dropout"))
        self.middle = [torch.nn.Linear(16, 16)] * (self.fault == "list")
        self.pi, self.vf = torch.nn.Linear(16, 2), torch.nn.Linear(16, 1)

    def features(self, batch):
        values = self.body(batch["obs"]).tanh()
        for layer in self.middle:
            values = layer(values)
        return values.detach() if self.fault == "detach" else self.noise(values)

    def _forward(self, batch, **kwargs):
        logits = self.pi(self.features(batch))
        return {"action_dist_inputs": logits.softmax(-1) if self.fault == "softmax" else logits}

    def _forward_train(self, batch, **kwargs):
        logits = self._forward(batch)["action_dist_inputs"]
        Net.num_calls += 1
        if self.fault == "normalised":
            logits = logits.log_softmax(-1)
        return {"action_dist_inputs": logits * (3 if self.fault == "forward" else 1)}

    def compute_values(self, batch, embeddings=None):
        return self.vf(self.features(batch)).squeeze(-1)

    def set_state(self, state):
        if self.fault != "unsent":
            super().set_state(state)


def with_net(config, fault):
    spec = RLModuleSpec(Net, model_config={"fault": fault, "fcnet_hiddens": [8]})
    return config.rl_module(rl_module_spec=spec)


class TimesTen(ConnectorV2):
    """Scales the observations in the batch, and leaves those in the episode."""

    def __call__(self, *, batch, episodes, **kwargs):
        for episode in self.single_agent_episode_iterator(episodes):
            self.add_batch_item(batch, "obs", 10 * episode.get_observations(-1), episode)
        return batch


class ChangeRewards(ConnectorV2):
    def __init__(self, change):
        super().__init__()
        self.change, self.total = change, 0.0

    def __call__(self, *, batch, episodes, **kwargs):
        for episode in self.single_agent_episode_iterator(episodes, False):
            rewards = self.change(np.array(episode.get_rewards()))
            self.total += float(rewards.sum())
            episode.set_rewards(new_data=rewards, at_indices=slice(0, len(episode)))
        return batch


def end_at_limit(*, episode, **kwargs):
    episode.is_terminated, episode.is_truncated = True, False


class Masked(gym.ObservationWrapper):
    """CartPole, where a push is forbidden once the pole leans the other way."""

    def __init__(self, config=None):
        super().__init__(gym.make("CartPole-v1"))
        mask = gym.spaces.Box(0, 1, (2,), np.float32)
        self.observation_space = gym.spaces.Dict(
            action_mask=mask, observations=self.env.observation_space
        )

    def observation(self, observation):
        mask = np.float32([observation[2] < 0.02, observation[2] > -0.02])
        return {"action_mask": mask, "observations": observation}


class OwnSeed(gym.Wrapper):
    """Each instance meets the same starts in the same order."""

    def __init__(self, config=None):
        super().__init__(gym.make("CartPole-v1"))
        self.env.reset(seed=0)

    def reset(self, *, seed=None, options=None):
        return self.env.reset()


class Timed(gym.Wrapper):
    """Pendulum, whose time limit is reported as `terminated`."""

    def __init__(self, config=None):
        super().__init__(gym.make("Pendulum-v1", max_episode_steps=12))

    def step(self, action):
        observation, reward, _, truncated, info = self.env.step(action)
        return observation, reward, truncated, False, info
