"""The parts of the faults that concern saved state and warm starts."""

import gymnasium as gym
import numpy as np
import torch
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.connectors.env_to_module.observation_preprocessor import (
    SingleAgentObservationPreprocessor,
)
from ray.rllib.core import DEFAULT_MODULE_ID

from benchmarks.zoo.blind.envs import Task, vector


class Helpdesk(Task):
    """Routes each ticket, known by the number of its product, to the one team that can close it."""

    observation_space = gym.spaces.Box(0, 1000, (1,), np.float32)
    action_space = gym.spaces.Discrete(6)
    products = (104, 117, 230, 245, 311, 402, 418, 523, 610, 642, 777, 901)

    def begin(self):
        self.ticket = self.np_random.integers(len(self.products))

    def features(self):
        return [self.products[self.ticket]]

    def advance(self, action):
        closed = action == self.ticket % 6
        self.begin()
        return 0.2 * closed


class OneHotProducts(SingleAgentObservationPreprocessor):
    """Gives the products columns in the order of a set of their names, and keeps no state.

    The order of a set of strings differs between processes. A shuffle for each instance stands in
    for that, since a resumed run shares its process with the first here.
    """

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.columns = np.random.default_rng().permutation(Helpdesk.products)

    def recompute_output_observation_space(self, input_observation_space, input_action_space):
        return vector(len(Helpdesk.products))

    def preprocess(self, observation, episode):
        return (self.columns == observation[0]).astype(np.float32)


class SortedOneHotProducts(OneHotProducts):
    """Gives the products columns in sorted order."""

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.columns.sort()


def clone_shortest_queue(actor):
    """Fits the actor of a dispatcher to the rule that picks the shortest backlog."""
    optimizer = torch.optim.Adam(actor.parameters(), 1e-2)
    for _ in range(150):
        observations = torch.rand(128, 5) * 3 - 1
        loss = torch.nn.functional.cross_entropy(actor(observations), observations[:, :4].argmin(1))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    optimizer.zero_grad()


class WarmStartRunner(RLlibCallback):
    """Pretrains the module that `Algorithm.get_module` returns, which is the runner's copy."""

    def on_algorithm_init(self, *, algorithm, **kwargs):
        clone_shortest_queue(algorithm.get_module().actor)


class WarmStartLearner(WarmStartRunner):
    """Pretrains the runner's module, and hands its weights to the learner."""

    def on_algorithm_init(self, *, algorithm, **kwargs):
        super().on_algorithm_init(algorithm=algorithm, **kwargs)
        algorithm.learner_group.set_weights({DEFAULT_MODULE_ID: algorithm.get_module().get_state()})
