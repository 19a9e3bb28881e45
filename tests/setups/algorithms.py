"""A tiny config of each algorithm."""

from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.impala import IMPALAConfig
from ray.rllib.algorithms.sac import SACConfig

from tests.envs import Walk
from tests.helpers import ppo


def tiny(name, log):
    if name == "PPO":
        return ppo(log=log, envs=2)
    if name in ("APPO", "IMPALA"):
        config = APPOConfig() if name == "APPO" else IMPALAConfig()
        config.env_runners(num_env_runners=1, rollout_fragment_length=10)
        config.training(train_batch_size_per_learner=40).reporting(min_time_s_per_iteration=0.3)
    else:
        config = DQNConfig() if name == "DQN" else SACConfig()
        config.training(num_steps_sampled_before_learning_starts=20, train_batch_size_per_learner=8)
        config.reporting(min_sample_timesteps_per_iteration=60, min_time_s_per_iteration=0)
    return (
        config.environment(Walk, env_config={"log": str(log.folder)})
        .env_runners(num_envs_per_env_runner=2)
        .rl_module(model_config={"fcnet_hiddens": [8]})
        .debugging(seed=0)
    )
