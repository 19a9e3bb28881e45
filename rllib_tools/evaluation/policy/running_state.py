"""Keeps the part of training's policy that RLlib's checkpoints lose: its running statistics."""

import dataclasses

from ray.rllib.connectors.env_to_module import MeanStdFilter

from rllib_tools.compat.types import Runner, State
from rllib_tools.episodes import normalisation
from rllib_tools.episodes.normalisation import Statistics
from rllib_tools.evaluation.policy import connectors
from rllib_tools.evaluation.policy.policy_state import PolicyState
from rllib_tools.evaluation.policy.training_connectors import ask_runners, training_connectors
from rllib_tools.runtime.run import LiveRun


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
        """Takes what `to_save` gave. With an empty state, it goes by training again."""
        self._restored = dict(saved)

    def to_save(self) -> State:
        """The plain values for a checkpoint."""
        states = self._filled(training_connectors(self._run, merge_is_due=False))
        return {"connectors": connectors.to_plain(states), "normalisation": self._statistics()}

    def policy(self, *, with_critic: bool) -> PolicyState:
        """The whole policy that training has at this moment."""
        policy = PolicyState.of(self._run, with_critic=with_critic)
        states = policy.connectors and self._filled(policy.connectors)
        return dataclasses.replace(policy, connectors=states, normalisation=self._statistics())

    def _filled(self, states: connectors.States) -> connectors.States:
        """The states, with the checkpoint's in place of those that RLlib has not restored."""
        filled = dict(states)
        for key, saved in connectors.from_plain(self._restored.get("connectors", [])).items():
            is_filter = key.name == MeanStdFilter.__name__
            if key in states and not (is_filter and connectors.agents_seen(states[key])):
                filled[key] = saved
        return filled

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
