"""Moves weights from the learner to runners, whichever version those hold."""

import copy
import functools
from typing import TypeAlias

import numpy as np
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.core import COMPONENT_LEARNER, COMPONENT_RL_MODULE
from ray.rllib.utils.metrics import WEIGHTS_SEQ_NO

from rllib_tools.compat.types import Runner

# By module, then by the name of the parameter.
Weights: TypeAlias = dict[str, dict[str, np.ndarray]]


def learner_weights(algorithm: Algorithm, *, with_critic: bool = False) -> Weights:
    """A copy of the learner's weights. Without `with_critic`, only those that act."""
    assert algorithm.learner_group is not None
    component = f"{COMPONENT_LEARNER}/{COMPONENT_RL_MODULE}"
    state = algorithm.learner_group.get_state(components=component, inference_only=not with_critic)
    # A local learner's arrays share their memory with the tensors that it trains.
    weights: Weights = copy.deepcopy(state[COMPONENT_LEARNER][COMPONENT_RL_MODULE])
    return weights


def load_weights(runner: Runner, weights: Weights) -> None:
    """Puts weights into a runner's modules, also if they are older than its own."""
    # A runner ignores weights that are older than its own, unless their version is 0.
    runner.set_state({COMPONENT_RL_MODULE: weights, WEIGHTS_SEQ_NO: 0})


def resend_weights(algorithm: Algorithm, timeout: float | None) -> None:
    """Gives the evaluation runners the learner's weights.

    After a restore to an older checkpoint, RLlib's own loop would play the newer weights.
    """
    if algorithm.eval_env_runner_group is not None:
        algorithm.eval_env_runner_group.foreach_env_runner(
            functools.partial(load_weights, weights=learner_weights(algorithm)),
            timeout_seconds=timeout,
        )
