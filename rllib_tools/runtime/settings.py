"""A running algorithm's settings, as they are stored."""

import json
from typing import Any

from ray.rllib.core import COMPONENT_ENV_TO_MODULE_CONNECTOR
from ray.rllib.utils import force_list
from ray.tune.utils.util import SafeFallbackEncoder

from rllib_tools.runs.settings import Parameters, parameters_of, without_secrets
from rllib_tools.runtime.run import LiveRun


def parameters_in(config: dict[str, Any]) -> Parameters:
    """The values of a config by slash path, in the form that Tune's params.json gives too."""
    return parameters_of(json.loads(json.dumps(config, cls=SafeFallbackEncoder, skipkeys=True)))


def stored_parameters(run: LiveRun, *, has_output_dir: bool) -> Parameters:
    """The run's hyperparameters. An `output_dir` may be shared, so there secrets are hashed."""
    found = parameters_in({"algorithm": type(run.algorithm).__name__, **run.config.to_dict()})
    fields = getattr(run.config.custom_evaluation_function, "fields", None) or ()
    return without_secrets(found, keeps_env="env_config" in fields) if has_output_dir else found


def class_names(run: LiveRun) -> dict[str, list[str]]:
    """The classes of the run's callbacks, and of its connectors between the env and the module."""
    algorithm = run.algorithm
    runner: Any = algorithm.env_runner or algorithm.eval_env_runner
    pipeline = getattr(algorithm, COMPONENT_ENV_TO_MODULE_CONNECTOR, None)
    if runner is not None:
        pipeline = dict(runner.get_checkpointable_components())[COMPONENT_ENV_TO_MODULE_CONNECTOR]
    return {
        "connectors": _connector_names(pipeline) if pipeline else [],
        "callbacks": [type(each).__name__ for each in force_list(algorithm.callbacks)],
    }


def _connector_names(connector: Any) -> list[str]:
    if not hasattr(connector, "connectors"):
        return [type(connector).__name__]
    return [name for each in connector.connectors for name in _connector_names(each)]
