"""Finds the connector state that training has reached, such as a filter's statistics.

With remote runners there are two candidates. The *central* pipelines, in the Algorithm's process,
go into checkpoints and hold what RLlib has merged. But RLlib does not merge every connector, and
then only the runners that sample have its state.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, TypeVar

import ray

from rllib_tools.compat import private
from rllib_tools.compat.types import Runner, State
from rllib_tools.episodes.codec.fingerprint import fingerprint
from rllib_tools.evaluation.policy import connectors
from rllib_tools.evaluation.policy.connectors import ConnectorKey, Pipelines, States
from rllib_tools.evaluation.policy.generators import Generators
from rllib_tools.runtime.run import LiveRun

T = TypeVar("T")


def training_connectors(run: LiveRun, *, merge_is_due: bool) -> States:
    """The state that each of training's connectors has.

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

    sampled = ask_runners(run, runner_ids if merge_is_due else runner_ids[:1], _states_of)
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


def _states_of(runner: Runner) -> States:
    return connectors.get_states(connectors.pipelines_of(runner))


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
