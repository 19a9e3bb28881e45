"""Ways to put custom parts into the small configs."""

from benchmarks.zoo.blind.modules import with_module
from benchmarks.zoo.configs import ppo


def custom(module_class, env, **training):
    """PPO with a custom module."""
    return with_module(ppo(env, **{"gamma": 0.9} | training), module_class)


def observing(config, connector_class):
    """Puts a connector between the env and the module."""
    return config.env_runners(env_to_module_connector=lambda *_, **__: connector_class())


def relearning(config, connector_class):
    """Puts a connector at the start of the learner's pipeline."""
    return config.learners(learner_connector=lambda *_, **__: connector_class())


def team(env, policies, module_of=lambda agent: agent, algorithm=ppo):
    """A multi-agent config, in which `module_of(agent)` acts for each agent."""
    return (
        algorithm(env, gamma=0.8)
        .env_runners(num_envs_per_env_runner=8)
        .multi_agent(
            policies=set(policies), policy_mapping_fn=lambda agent, *_, **__: module_of(agent)
        )
    )
