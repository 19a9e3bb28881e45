"""Small configs of five algorithms, which learn on one core within a minute."""

from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.impala import IMPALAConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.connectors.env_to_module import FlattenObservations, MeanStdFilter
from ray.rllib.examples.envs.classes.multi_agent import MultiAgentCartPole

NO_CLIP = float("inf")
RELU = {"fcnet_hiddens": [64], "fcnet_activation": "relu"}


def _local(config, env, env_config, num_envs=32):
    """All on the local runner, since a process takes longer to start than most runs to train."""
    return (
        config.environment(env, env_config=env_config or {})
        .env_runners(num_env_runners=0, num_envs_per_env_runner=num_envs)
        .learners(num_learners=0)
        .rl_module(model_config={"fcnet_hiddens": [64, 64]})
        .reporting(min_time_s_per_iteration=0)
        .evaluation(evaluation_duration=8, evaluation_config={"num_envs_per_env_runner": 8})
    )


def ppo(env="CartPole-v1", env_config=None, **training):
    """PPO with RLlib's defaults, but for the size of its batches and steps."""
    usual = {
        "train_batch_size_per_learner": 1024,
        "minibatch_size": 256,
        "num_epochs": 3,
        "lr": 2e-3,
        "lambda_": 0.95,
    }
    return _local(PPOConfig(), env, env_config, 16).training(**usual | training)


def _asynchronous(config, env, env_config, training):
    usual = {
        "train_batch_size_per_learner": 400,
        "lr": 3e-3,
        "vf_loss_coeff": 0.05,
        "entropy_coeff": 0.005,
    }
    config = _local(config, env, env_config, 16).env_runners(rollout_fragment_length=25)
    return config.reporting(min_sample_timesteps_per_iteration=1600).training(**usual | training)


def appo(env="CartPole-v1", env_config=None, **training):
    """APPO, with 1,600 steps an iteration."""
    return _asynchronous(APPOConfig(), env, env_config, training)


def impala(env="CartPole-v1", env_config=None, **training):
    """IMPALA, with 1,600 steps an iteration."""
    return _asynchronous(IMPALAConfig(), env, env_config, training)


def _off_policy(config, env, env_config, steps):
    config = _local(config, env, env_config, 8).env_runners(rollout_fragment_length=steps // 8)
    return config.reporting(min_sample_timesteps_per_iteration=25 * steps).training(
        train_batch_size_per_learner=64,
        num_steps_sampled_before_learning_starts=10 * steps,
        replay_buffer_config={"type": "EpisodeReplayBuffer", "capacity": 50_000},
    )


def dqn(env="CartPole-v1", env_config=None, **training):
    """DQN, with 25 updates an iteration."""
    usual = {
        "lr": 3e-3,
        "gamma": 0.9,
        "n_step": 3,
        "target_network_update_freq": 320,
        "epsilon": [[0, 1.0], [6000, 0.05]],
    }
    config = _off_policy(DQNConfig(), env, env_config, 32).training(**usual | training)
    return config.rl_module(model_config={"head_fcnet_hiddens": [64], **RELU})


def sac(env="InvertedPendulum-v5", env_config=None, **training):
    """SAC, with 25 updates an iteration."""
    usual = {
        "actor_lr": 2e-3,
        "critic_lr": 4e-3,
        "alpha_lr": 2e-3,
        "initial_alpha": 0.2,
        "tau": 0.05,
        "gamma": 0.95,
        "n_step": 2,
    }
    return _off_policy(SACConfig(), env, env_config, 16).training(**usual | training)


def filtered(config):
    """Puts `MeanStdFilter` before the module."""
    return config.env_runners(env_to_module_connector=lambda *_, **__: MeanStdFilter())


def flattened(config):
    """Puts `FlattenObservations` before the module."""
    return config.env_runners(env_to_module_connector=lambda *_, **__: FlattenObservations())


def two_agents(config):
    """Two CartPoles, each with a module of its own."""
    return (
        config.environment(MultiAgentCartPole, env_config={"num_agents": 2})
        .env_runners(num_envs_per_env_runner=8)
        .multi_agent(policies={"p0", "p1"}, policy_mapping_fn=lambda agent, *_, **__: f"p{agent}")
    )


def tuned_cartpole():
    """The learner and model of RLlib's example offline_rl/cartpole_recording.py."""
    config = _local(PPOConfig(), "CartPole-v1", None, 16)
    model = {"fcnet_hiddens": [32], "fcnet_activation": "linear", "vf_share_layers": True}
    return config.training(lr=3e-4, num_epochs=6, vf_loss_coeff=0.01).rl_module(model_config=model)


def tuned_pendulum():
    """The connector and learner of RLlib's example connectors/mean_std_filtering.py."""
    config = filtered(_local(PPOConfig(), "Pendulum-v1", None, 20))
    return config.training(
        train_batch_size_per_learner=512,
        gamma=0.95,
        lr=3e-4,
        minibatch_size=64,
        lambda_=0.1,
        vf_loss_coeff=0.01,
    ).rl_module(model_config={"fcnet_hiddens": [256, 256], "fcnet_activation": "relu"})
