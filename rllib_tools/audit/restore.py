"""Reads the state that RLlib's checkpoints may lose, at a save and again after the restore."""

from typing import Any

import numpy as np
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.core.learner.learner import Learner

from rllib_tools.audit.samples import is_users
from rllib_tools.compat import private
from rllib_tools.compat.types import Runner
from rllib_tools.episodes import normalisation
from rllib_tools.episodes.codec.fingerprint import fingerprint
from rllib_tools.evaluation.policy import connectors

# Each key is a kind of state, and after a slash the module or connector that has it.
Readings = dict[str, float | str]
_OF_EVERY_CONNECTOR = {"_ctor_kwargs"}
_STATE = (np.ndarray, np.floating, float, dict, list, set)


def of_learner(learner: Learner) -> Readings:
    found: Readings = {}
    # Through `dict`, since these make up an entry for any key that is asked for.
    for module, value in dict.items(getattr(learner, "curr_log_alpha", {})):
        found[f"alpha/{module}"] = float(value.detach().exp())
    if getattr(learner.config, "use_kl_loss", False):
        for module in learner.module.keys():  # noqa: SIM118
            coefficients: Any = getattr(learner, "curr_kl_coeffs_per_module", {})
            initial = learner.config.get_config_for_module(module)["kl_coeff"]
            found[f"kl_coeff/{module}"] = float(dict.get(coefficients, module, initial))
    found["scheduler"] = max(private.scheduler_steps(learner), default=0)
    pipeline = getattr(learner, private.LEARNER_PIPELINE)
    pipelines = {"learner": pipeline} if pipeline else {}
    for key, state in connectors.get_states(pipelines).items():
        found[f"learner_connector/{key.name}"] = fingerprint(state)
    return found | _attributes(pipelines)


def _attributes(pipelines: connectors.Pipelines) -> Readings:
    """What the user's connectors hold outside of `get_state`. A whole number is likely a count."""
    return {
        f"attribute/{path[-1]}.{name}": fingerprint(value)
        for path, connector in connectors.every(pipelines)
        if is_users(type(connector)) and not connectors.has_state(type(connector))
        for name, value in vars(connector).items()
        if name not in _OF_EVERY_CONNECTOR and isinstance(value, _STATE)
    }


def of_runner(runner: Runner) -> Readings:
    """How many observations each filter and each normalising wrapper has seen."""
    found: Readings = {}
    for key, connector in connectors.stateful(connectors.pipelines_of(runner)).items():
        if isinstance(connector, MeanStdFilter):
            agents = connector.get_state().values()
            counts = [stats["num_pushes"] for own in agents for stats in own["running_stats"]]
            found[f"filter/{key.name}"] = int(max(counts, default=0))
    found |= _attributes(connectors.pipelines_of(runner))
    for own in normalisation.read_statistics(runner.env).values():
        for moments in own:
            found["wrapper/NormalizeObservation"] = int(moments["count"])
    return found


def of_buffer(algorithm: Any) -> Readings:
    buffer = getattr(algorithm, "local_replay_buffer", None)
    has_count = hasattr(buffer, "get_num_timesteps")
    return (
        {"replay_buffer": int(buffer.get_num_timesteps())}
        if buffer is not None and has_count
        else {}
    )
