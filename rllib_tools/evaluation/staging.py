"""Sets an evaluation up so that it sees what training sees, and leaves training alone."""

import contextlib
import copy
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from ray.rllib.core import COMPONENT_ENV_TO_MODULE_CONNECTOR, COMPONENT_MODULE_TO_ENV_CONNECTOR
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

from rllib_tools import compat
from rllib_tools.evaluation.crew import Crew, LocalCrew, RemoteCrew, learner_weights
from rllib_tools.evaluation.play import Order
from rllib_tools.run import Run

CONNECTORS = [COMPONENT_ENV_TO_MODULE_CONNECTOR, COMPONENT_MODULE_TO_ENV_CONNECTOR]


@contextlib.contextmanager
def open_crew(run: Run, order: Order) -> Iterator[Crew]:
    algorithm = run.algorithm
    group = algorithm.eval_env_runner_group
    if group is not None and group.num_remote_env_runners():
        yield RemoteCrew(algorithm, order, training_connectors(algorithm))
        return
    connectors = training_connectors(algorithm)
    with run.part(_Generators, _Generators).in_use(), contextlib.ExitStack() as stack:
        if group is None:
            # RLlib would borrow the training runner, and so reset and reseed training's envs.
            runner = _build_runner(algorithm)
            stack.callback(runner.stop)
        else:
            runner = group.local_env_runner
        yield LocalCrew(runner, order, connectors)


def _build_runner(algorithm: Any) -> Any:
    config = algorithm.evaluation_config
    default = MultiAgentEnvRunner if config.is_multi_agent else SingleAgentEnvRunner
    runner = (config.env_runner_cls or default)(config=config, worker_index=0, num_workers=0)
    runner.set_state(learner_weights(algorithm))
    return runner


def training_connectors(algorithm: Any) -> dict[str, Any]:
    """The connector state that training has reached, such as a filter's statistics."""
    if algorithm.env_runner_group is None:
        return {}
    if algorithm.env_runner is not None:
        state = algorithm.env_runner.get_state(components=CONNECTORS)
    else:
        pipelines = algorithm.env_to_module_connector, algorithm.module_to_env_connector
        state = {name: p.get_state() for name, p in zip(CONNECTORS, pipelines, strict=True)}
    state = copy.deepcopy({name: state[name] for name in CONNECTORS if state.get(name)})
    return _merged_with_remote(algorithm, state) if state and _merge_is_due(algorithm) else state


def _merge_is_due(algorithm: Any) -> bool:
    """RLlib merges this iteration's statistics of remote runners only after the evaluation."""
    config = algorithm.config
    return bool(
        config.merge_env_runner_states
        and algorithm.env_runner_group.num_healthy_remote_workers()
        and not config.evaluation_parallel_to_training
        and not compat.syncs_connectors_itself(config)
        and compat.is_inside_train(algorithm)
    )


def _merged_with_remote(algorithm: Any, state: dict[str, Any]) -> dict[str, Any]:
    config = algorithm.config
    remote = algorithm.env_runner_group.foreach_env_runner(
        lambda runner: runner.get_state(components=CONNECTORS),
        local_env_runner=False,
        timeout_seconds=config.sync_filters_on_rollout_workers_timeout_s,
    )
    builders = config.build_env_to_module_connector, config.build_module_to_env_connector
    for name, build in zip(CONNECTORS, builders, strict=True):
        if name in state and remote:
            # On a pipeline of its own, or training would count these statistics twice.
            with _Generators().in_use():
                scratch = build(spaces=algorithm.spaces)
            scratch.set_state(state[name])
            state[name] = scratch.merge_states([each[name] for each in remote])
    return state


class _Generators:
    """The global random generators as evaluations in this process have left them."""

    def __init__(self) -> None:
        self._state: tuple[Any, ...] | None = None

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """Puts training's generators aside, which a local runner would otherwise draw from."""
        training = self._get()
        if self._state is not None:
            self._set(self._state)
        try:
            yield
        finally:
            self._state = self._get()
            self._set(training)

    @staticmethod
    def _get() -> tuple[Any, ...]:
        cuda = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else None
        return random.getstate(), np.random.get_state(), torch.get_rng_state(), cuda  # noqa: NPY002

    @staticmethod
    def _set(state: tuple[Any, ...]) -> None:
        random.setstate(state[0])
        np.random.set_state(state[1])  # noqa: NPY002
        torch.set_rng_state(state[2])
        if state[3] is not None:
            torch.cuda.set_rng_state_all(state[3])
