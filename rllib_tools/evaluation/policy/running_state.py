"""Reads the policy out of a live run, with the running statistics that checkpoints lose."""

import contextlib
import copy
import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import ray
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner

from rllib_tools.compat import private
from rllib_tools.compat.types import Runner, State
from rllib_tools.episodes import normalisation
from rllib_tools.episodes.codec.fingerprint import fingerprint
from rllib_tools.episodes.normalisation import Statistics
from rllib_tools.evaluation.policy import connectors
from rllib_tools.evaluation.policy.connectors import ConnectorKey, Pipelines, States
from rllib_tools.evaluation.policy.generators import Generators
from rllib_tools.evaluation.policy.policy_state import PolicyState, modules_of
from rllib_tools.runtime.run import LiveRun
from rllib_tools.runtime.weights import learner_weights

T = TypeVar("T")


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


def training_connectors(run: LiveRun, *, merge_is_due: bool) -> States:
    """The state that each of training's connectors has.

    The *central* pipelines, in the Algorithm's process, go into checkpoints and hold what RLlib has
    merged. But RLlib does not merge every connector, and then only remote runners have its state.

    With `merge_is_due`, RLlib has yet to merge what the runners saw in this iteration. It does that
    after the evaluation, and the result is what the iteration's checkpoint holds.
    """
    group = run.algorithm.env_runner_group
    if group is None:
        return {}
    central = connectors.get_states(_central_pipelines(run))
    runner_ids = group.healthy_worker_ids()
    if not central or not runner_ids:
        return central

    # Pipelines of its own: merging changes a connector, and the user's code may draw lots.
    with Generators().in_use():
        scratch = _build_pipelines(run)
    blank = {key: fingerprint(state) for key, state in connectors.get_states(scratch).items()}

    def has_learnt(states: States, key: ConnectorKey) -> bool:
        return key in states and fingerprint(states[key]) != blank.get(key)

    config = run.config
    merges = bool(config.merge_env_runner_states)
    merged = _merge(scratch, [central]) if merges else {}
    merged_keys = {key for key in central if _at(merged, key)}
    shared = merged_keys if config.broadcast_env_runner_states else set()
    merge_is_due = merge_is_due and bool(shared)
    # RLlib merges into the first of twins, and sends its state to all of them.
    central |= {key: central[key._replace(twin=0)] for key in shared}
    if not merge_is_due and all(key in shared and has_learnt(central, key) for key in central):
        return central

    asked = runner_ids if merge_is_due else runner_ids[:1]
    sampled = ask_runners(run, asked, lambda r: connectors.get_states(connectors.pipelines_of(r)))
    if sampled and merge_is_due:
        connectors.set_states(scratch, central)
        merged = _merge(scratch, sampled)
        central |= {key: _at(merged, key) for key in shared}
    own = sampled[0] if sampled else {}
    states = {}
    for key in central:
        from_central = key in shared and has_learnt(central, key)
        states[key] = central[key] if from_central or not has_learnt(own, key) else own[key]
        if merges and key not in merged_keys and has_learnt(own, key):
            run.warn(
                f"unmerged {key}",
                f"RLlib does not merge the state of {key.name} from the training runners, so "
                "evaluation takes the first runner's, and RLlib's own checkpoints lack it. Put "
                "connectors that have state first in the pipeline, and give each a merge_states.",
            )
    return states


def _central_pipelines(run: LiveRun) -> Pipelines:
    algorithm = run.algorithm
    if algorithm.env_runner is not None:
        return connectors.pipelines_of(algorithm.env_runner)
    return _by_component(algorithm.env_to_module_connector, algorithm.module_to_env_connector)


def _build_pipelines(run: LiveRun) -> Pipelines:
    """With the arguments that the central ones got, which the user's factory may read."""
    algorithm, config = run.algorithm, run.config
    given = {"env": algorithm.env_runner and algorithm.env_runner.env, "spaces": algorithm.spaces}
    return _by_component(
        config.build_env_to_module_connector(**given), config.build_module_to_env_connector(**given)
    )


def _by_component(*pipelines: Any) -> Pipelines:
    return dict(zip(connectors.COMPONENTS, pipelines, strict=True))


def _merge(pipelines: Pipelines, several: list[States]) -> State:
    trees = [connectors.nested(states) for states in several]
    return {
        name: pipeline.merge_states([tree[name] for tree in trees])
        for name, pipeline in pipelines.items()
    }


def _at(tree: State, key: ConnectorKey) -> dict[Any, Any]:
    return functools.reduce(lambda parent, name: parent.get(name, {}), key.path, tree)


def ask_runners(run: LiveRun, runner_ids: list[int], question: Callable[[Runner], T]) -> list[T]:
    """Asks remote training runners. The group's own call would take a slow one out of training."""
    group, timeout = run.algorithm.env_runner_group, run.config.evaluation_sample_timeout_s
    assert group is not None
    calls = [private.remote_runner(group, index).apply.remote(question) for index in runner_ids]
    arrived, _ = ray.wait(calls, num_returns=len(calls), timeout=timeout)
    answers = []
    for call in filter(arrived.__contains__, calls):  # in order, so that sums round alike
        with contextlib.suppress(ray.exceptions.RayError):
            answers.append(ray.get(call))
    if len(answers) < len(calls):
        run.warn(
            "no connector state",
            "A training runner did not give its running statistics within "
            "evaluation_sample_timeout_s, so an evaluation went without them.",
        )
    return answers
