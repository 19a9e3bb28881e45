"""Finds the runners for an evaluation, and leaves training's alone."""

import contextlib
from collections.abc import Iterator
from typing import Any

from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

from rllib_tools.evaluation.crew import Crew, LocalCrew, RemoteCrew
from rllib_tools.evaluation.generators import Generators
from rllib_tools.evaluation.play import Order
from rllib_tools.evaluation.policy_state import PolicyState
from rllib_tools.run import Run


@contextlib.contextmanager
def open_crew(run: Run, order: Order, policy: PolicyState) -> Iterator[Crew]:
    algorithm = run.algorithm
    group = algorithm.eval_env_runner_group
    if group is not None and group.num_remote_env_runners():
        yield RemoteCrew(algorithm, order, policy)
        return
    with run.part(Generators, Generators).in_use(), contextlib.ExitStack() as stack:
        if group is None:
            # RLlib would borrow the training runner, and so reset and reseed training's envs.
            runner = _build_runner(algorithm.evaluation_config)
            stack.callback(runner.stop)
        else:
            runner = group.local_env_runner
        yield LocalCrew(runner, order, policy)


def _build_runner(config: Any) -> Any:
    default = MultiAgentEnvRunner if config.is_multi_agent else SingleAgentEnvRunner
    return (config.env_runner_cls or default)(config=config, worker_index=0, num_workers=0)
