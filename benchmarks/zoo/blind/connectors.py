"""Custom connectors, correct and faulty."""

import numpy as np
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.connectors.env_to_module.observation_preprocessor import (
    SingleAgentObservationPreprocessor,
)
from ray.rllib.core.columns import Columns

CENTRE = np.array([293.0, 2500.0, 293.0], np.float32)
SPREAD = np.array([2.0, 1500.0, 2.0], np.float32)


class ScaleInEpisode(SingleAgentObservationPreprocessor):
    """Scales the readings of `MeteredThermostat` in the episode, which the learner gets too."""

    def recompute_output_observation_space(self, input_observation_space, input_action_space):
        return input_observation_space

    def preprocess(self, observation, episode):
        return (observation - CENTRE) / SPREAD


class ScaleInBatch(ConnectorV2):
    """Scales the readings of `MeteredThermostat` in the batch of the forward pass alone."""

    def __call__(self, *, rl_module, batch, episodes, **kwargs):
        for episode in self.single_agent_episode_iterator(episodes):
            scaled = (episode.get_observations(-1) - CENTRE) / SPREAD
            self.add_batch_item(batch, Columns.OBS, scaled, episode)
        return batch


class ScaleRewards(ConnectorV2):
    """Divides the rewards of the train batch by 1,000."""

    def __call__(self, *, rl_module, batch, episodes, **kwargs):
        for episode in self.single_agent_episode_iterator(episodes, False):
            rewards = np.asarray(episode.get_rewards(), np.float32) / 1000
            self.add_n_batch_items(batch, Columns.REWARDS, rewards, len(episode), episode)
        return batch
