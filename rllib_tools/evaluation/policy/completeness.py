"""Finds the state that a policy needs and lacks. Its score would then be another policy's."""

from ray.rllib.connectors.env_to_module import MeanStdFilter, PrevActionsPrevRewards

from rllib_tools.compat import private
from rllib_tools.compat.types import Runner
from rllib_tools.episodes import normalisation
from rllib_tools.evaluation.policy import connectors
from rllib_tools.evaluation.policy.policy_state import PolicyState

UNMERGED = (
    "With remote runners, RLlib saves only connectors that have a merge_states and no stateless "
    "connector before them. Train with watch(config), whose checkpoints hold them all."
)


def lacking_state(runner: Runner, policy: PolicyState) -> str | None:
    """Says why this runner cannot play the policy as training had it, if it cannot."""
    pipelines = connectors.pipelines_of(runner)
    is_trained = policy.env_steps > 0 and runner.config.is_online
    for key, connector in connectors.stateful(pipelines).items():
        state = (policy.connectors or {}).get(key)
        is_filter = isinstance(connector, MeanStdFilter) and private.filter_learns(connector)
        if is_trained and is_filter and state and not connectors.agents_seen(state):
            return f"its MeanStdFilter lacks training's statistics. {UNMERGED}"
    sees_rewards = any(
        isinstance(each, PrevActionsPrevRewards) and each.n_prev_rewards
        for each in connectors.every(pipelines)
    )
    if sees_rewards and normalisation.scales_rewards(runner.env):
        return (
            "the policy sees its rewards as NormalizeReward scales them, and a score takes them "
            "unscaled. Scale the rewards by a constant."
        )
    return normalisation.misfit(runner.env, policy.normalisation)
