"""Reads the policy out of a live run, with the running statistics that checkpoints lose."""

import copy
from collections.abc import Callable
from typing import cast

from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner

from rllib_tools.compat import private
from rllib_tools.compat.types import Runner, State
from rllib_tools.episodes import normalisation
from rllib_tools.episodes.normalisation import Statistics
from rllib_tools.evaluation.policy import connectors
from rllib_tools.evaluation.policy.policy_state import PolicyState, modules_of
from rllib_tools.evaluation.policy.training_connectors import ask_runners, training_connectors
from rllib_tools.runtime.run import LiveRun
from rllib_tools.runtime.weights import learner_weights


class RunningState:
    """Training's connector states and wrapper statistics, also just after a restore.

    RLlib restores no wrapper and not every connector. So until training goes on, the statistics
    that fit the weights are those which the checkpoint had.
    """

    def __init__(self, run: LiveRun) -> None:
        self._run = run
        self._restored: State = {}
        self._may_have_wrappers = True

    def restore(self, saved: State) -> None:
        """Takes a result of `to_save`. An empty state means that training's values apply again."""
        self._restored = dict(saved)

    def to_save(self) -> State:
        states = self._filled(training_connectors(self._run, merge_is_due=False))
        return {"connectors": connectors.to_plain(states), "normalisation": self._statistics()}

    def policy(self, *, with_critic: bool) -> PolicyState:
        """The whole policy that training has at this moment."""
        run, algorithm = self._run, self._run.algorithm
        weights, env_steps = learner_weights(algorithm, with_critic=with_critic), run.env_steps
        states, added, mapping = self._connector_states(), {}, None
        if run.config.is_multi_agent:
            # `add_module` and users change the runners, and never `run.evaluation_config`.
            group = algorithm.eval_env_runner_group or algorithm.env_runner_group
            runner = cast(MultiAgentEnvRunner | None, group and group.local_env_runner)
            for name, spec in _module_specs(run, runner).items():
                if name not in run.evaluation_config.policies:
                    added[name] = spec
                    if runner is not None and name not in weights:  # only the runners have it
                        weights[name] = copy.deepcopy(modules_of(runner)[name].get_state())
            mapping = _changed_mapping(run, runner)
        return PolicyState(weights, env_steps, states, added, mapping, self._statistics())

    def _connector_states(self) -> connectors.States | None:
        """Training's connector states, or None if the evaluation runners keep their own."""
        run, config = self._run, self._run.config
        # A runner that lives for one evaluation has no state of its own to keep.
        has_group = run.algorithm.eval_env_runner_group is not None
        if has_group and not run.evaluation_config.broadcast_env_runner_states:
            return None
        merge_is_due = (
            run.is_inside_train
            and bool(config.evaluation_interval)  # `Schedule` evaluates after the merge
            and not config.evaluation_parallel_to_training
            and not private.is_asynchronous(config)
        )
        return self._filled(training_connectors(run, merge_is_due=merge_is_due))

    def _filled(self, states: connectors.States) -> connectors.States:
        """The states, with the checkpoint's in their place until training goes on."""
        saved = connectors.from_plain(self._restored.get("connectors", []))
        return {key: saved.get(key, state) for key, state in states.items()}

    def _statistics(self) -> Statistics:
        restored: Statistics = self._restored.get("normalisation", {})
        group = self._run.algorithm.env_runner_group
        if restored or group is None or not self._may_have_wrappers:
            return restored
        if group.num_remote_env_runners():
            answers = ask_runners(self._run, group.healthy_worker_ids(), _statistics_of)
        else:
            answers = [_statistics_of(self._run.algorithm.env_runner)]
        # Asking again would make an asynchronous algorithm wait for its runners.
        self._may_have_wrappers = not answers or any(answers)
        statistics = normalisation.merged(answers)
        is_lost = self._run.env_steps and not normalisation.has_seen_anything(statistics)
        return {} if is_lost else statistics


def _statistics_of(runner: Runner) -> Statistics:
    return normalisation.read_statistics(runner.env)


def _module_specs(run: LiveRun, runner: Runner | None) -> dict[str, RLModuleSpec]:
    if runner is None:
        return dict(getattr(run.config.rl_module_spec, "rl_module_specs", {}))
    return {name: RLModuleSpec.from_module(module) for name, module in modules_of(runner).items()}


def _changed_mapping(run: LiveRun, runner: Runner | None) -> Callable[..., str] | None:
    """The mapping, if it is no longer the one with which evaluation runners are built."""
    overrides: dict[str, object] = run.config.evaluation_config or {}
    mapping: Callable[..., str]
    if runner is not None and runner.config.in_evaluation:
        mapping = runner.config.policy_mapping_fn
    elif overrides.get("policy_mapping_fn"):
        return None
    else:
        mapping = (runner or run).config.policy_mapping_fn
    return None if mapping is run.evaluation_config.policy_mapping_fn else mapping
