"""Envs and connectors on which a wrong policy shows, and a way to drive training's by hand."""

import copy

import gymnasium as gym
import numpy as np
import torch
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.connectors.env_to_module.frame_stacking import FrameStackingEnvToModule
from ray.rllib.connectors.learner.frame_stacking import FrameStackingLearner
from ray.rllib.env.multi_agent_env import MultiAgentEnv
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.env.single_agent_episode import SingleAgentEpisode

READING = gym.spaces.Box(-1000, 1000, (3,), np.float32)
LENGTH = 8


def _action_space(config):
    discrete = config.get("discrete")
    return gym.spaces.Discrete(16) if discrete else gym.spaces.Box(-2, 2, (2,), np.float32)


class Sensor(gym.Env):
    """Its readings are off centre and unevenly scaled, so that statistics change the action."""

    observation_space = READING

    def __init__(self, config=None):
        self.action_space = _action_space(config or {})

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.read(), {}

    def step(self, action):
        self.t += 1
        return self.read(), float(np.sum(action)), self.t == LENGTH, False, {}

    def read(self):
        return self.np_random.normal([2, -1, 0.5], [1, 3, 0.2]).astype(np.float32)


class Picture(Sensor):
    """Gives the one channel that frame stacking takes."""

    observation_space = gym.spaces.Box(-1000, 1000, (4, 4, 1), np.float32)

    def read(self):
        return self.np_random.normal(size=(4, 4, 1)).astype(np.float32)


def stacking_frames(config):
    config.environment(Picture).rl_module(model_config={"conv_filters": [[4, 2, 2]]})
    config.env_runners(env_to_module_connector=lambda *_: FrameStackingEnvToModule(num_frames=3))
    return config.learners(learner_connector=lambda *_: FrameStackingLearner(num_frames=3))


class Sensors(MultiAgentEnv):
    def __init__(self, config):
        super().__init__()
        self.possible_agents = self.agents = list(config.get("agents", "abc"))
        self.observation_spaces = dict.fromkeys(self.agents, READING)
        self.action_spaces = dict.fromkeys(self.agents, _action_space(config))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.read(), {}

    def step(self, actions):
        self.t += 1
        rewards = {agent: float(np.sum(action)) for agent, action in actions.items()}
        return self.read(), rewards, {"__all__": self.t == LENGTH}, {"__all__": False}, {}

    def read(self):
        return {agent: Sensor.read(self) + np.float32(i) for i, agent in enumerate(self.agents)}


class Sign(gym.Env):
    """The observation is 99 or 101, and the action must say which. Chance scores 5 of 10."""

    observation_space = gym.spaces.Box(0, 200, (1,), np.float32)
    action_space = gym.spaces.Discrete(2)

    def __init__(self, config=None):
        pass

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.draw(), {}

    def step(self, action):
        self.t += 1
        reward = float(action == self.high)
        return self.draw(), reward, self.t == 10, False, {}

    def draw(self):
        self.high = int(self.np_random.integers(2))
        return np.array([99 + 2 * self.high], np.float32)


class Centre(ConnectorV2):
    """A user's own connector: it takes off each agent's mean, and never stops learning."""

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.sums = {}

    def __call__(self, *, batch, episodes, **kwargs):
        for episode in self.single_agent_episode_iterator(episodes):
            observation = episode.get_observations(-1)
            total, count = self.sums.get(episode.agent_id, (0, 0))
            total, count = self.sums[episode.agent_id] = total + observation, count + 1
            centred = (observation - total / count).astype(np.float32)
            episode.set_observations(at_indices=-1, new_data=centred)
        return batch

    def get_state(self, *args, **kwargs):
        return {"sums": dict(self.sums)}

    def set_state(self, state):
        self.sums = dict(state.get("sums", self.sums))

    def merge_states(self, states):
        sums = [state["sums"] for state in states if state["sums"]]
        mean = {
            agent: tuple(np.mean([each[agent][i] for each in sums], axis=0) for i in (0, 1))
            for agent in (sums[0] if sums else ())
        }
        self.sums = mean or self.sums
        return self.get_state()


class Halve(ConnectorV2):
    def __call__(self, *, batch, episodes, **kwargs):
        for episode in self.single_agent_episode_iterator(episodes):
            episode.set_observations(at_indices=-1, new_data=episode.get_observations(-1) / 2)
        return batch


def on_learner(algorithm, function):
    return next(iter(algorithm.learner_group.foreach_learner(function))).get()


class ByHand:
    """Training's policy at this moment: the first sampling runner's connectors and mapping, and
    the learner's modules. None of our code is in it.
    """

    def __init__(self, algorithm, *, learner=True):
        """Without `learner`, the modules are the local runner's: several learners wrap theirs."""
        remote = bool(algorithm.config.num_env_runners)
        ((self.to_module, self.to_env, self.mapping),) = copy.deepcopy(
            algorithm.env_runner_group.foreach_env_runner(
                lambda r: (r._env_to_module, r._module_to_env, r.config.policy_mapping_fn),
                local_env_runner=not remote,
                remote_worker_ids=[1] * remote,
            )
        )
        if learner:
            self.modules = copy.deepcopy(on_learner(algorithm, lambda learner: learner.module))
        elif algorithm.config.is_multi_agent:
            self.modules = copy.deepcopy(algorithm.env_runner.module)
        else:
            self.modules = {"default_policy": copy.deepcopy(algorithm.env_runner.module)}
        for connector in self.to_module.connectors:
            if isinstance(connector, MeanStdFilter):
                connector._update_stats = False

    def actions(self, recorded, agents=None, watch=lambda batch: None):
        """The greedy actions for a recorded episode's observations, or for some agents' of them.

        `watch` gets each batch that goes into the module.
        """
        to_module = copy.deepcopy(self.to_module)
        if agents is None:
            module = self.modules["default_policy"]
            episode = SingleAgentEpisode(observation_space=to_module.input_observation_space)
            episode.add_env_reset(recorded.observations[0])
        else:
            seen = [{agent: step[agent] for agent in agents} for step in recorded.observations]
            module = self.modules
            episode = MultiAgentEpisode(agent_to_module_mapping_fn=self.mapping)
            episode.add_env_reset(observations=seen[0])
        chosen = []
        for t in range(recorded.length):
            common = {
                "rl_module": module,
                "episodes": [episode],
                "explore": False,
                "shared_data": {},
            }
            with torch.no_grad():
                watch(batch := to_module(batch={}, **common))
                out = module.forward_inference(batch)
            out = {name: values[0] for name, values in self.to_env(batch=out, **common).items()}
            action = out.pop("actions")
            chosen.append(out.pop("actions_for_env", action))
            if agents is None:
                episode.add_env_step(
                    recorded.observations[t + 1], action, 0.0, extra_model_outputs=out
                )
            else:
                extras = {a: {name: own[a] for name, own in out.items()} for a in agents}
                episode.add_env_step(
                    seen[t + 1], action, dict.fromkeys(agents, 0.0), extra_model_outputs=extras
                )
        return chosen
