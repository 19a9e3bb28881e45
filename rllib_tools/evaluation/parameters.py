"""Keeps the hyperparameters of each evaluation, which PBT changes and an output_dir lacks."""

import functools
import json
import posixpath
from typing import Any

from ray.rllib.core import COMPONENT_ENV_TO_MODULE_CONNECTOR
from ray.rllib.utils import force_list
from ray.tune.utils.util import SafeFallbackEncoder

from rllib_tools.episodes.codec.fingerprint import fingerprint
from rllib_tools.episodes.parameters import (
    parameters_file,
    parameters_of,
    parts_file,
    without_secrets,
)
from rllib_tools.evaluation.options import EvaluationOptions
from rllib_tools.evaluation.policy import connectors
from rllib_tools.output.folder import Folder
from rllib_tools.output.write import Call
from rllib_tools.runtime.run import Run
from rllib_tools.support.log import describe_failure


class ParameterFiles:
    """The files in params/ of one run."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._kept: set[str] = set()

    def keep(self, options: EvaluationOptions) -> str | None:
        """Writes the config unless that was done, and returns its `params_digest`."""
        run = self._run
        try:
            config = {"algorithm": type(run.algorithm).__name__, **run.config.to_dict()}
            text = json.dumps(config, cls=SafeFallbackEncoder, skipkeys=True)
        except Exception:  # the episodes are worth more than these
            run.warn("parameters", describe_failure("Noting the hyperparameters"))
            return None
        parameters = parameters_of(json.loads(text))
        if options.output_dir is not None:
            parameters = without_secrets(parameters, keeps_env=options.keeps_env)
        digest = f"params-{fingerprint(parameters)}"
        folder = run.folder(options.output_dir)
        self._write_once(folder / str(parameters_file(digest)), json.dumps(parameters, indent=1))
        parts = parts_file(run.run_id)
        if parts is not None:
            self._write_once(folder / parts, self._parts())
        return digest

    def _parts(self) -> str:
        """A line for each connector and callback, with the name of its class."""
        callbacks = force_list(self._run.algorithm.callbacks)
        lines = [f"connector {name}\n" for name in self._connector_names()]
        lines += [f"callback {type(each).__name__}\n" for each in callbacks]
        return "".join(lines)

    def _connector_names(self) -> list[str]:
        """The classes between the env and the module, which may scale the observations."""
        algorithm = self._run.algorithm
        runner = algorithm.env_runner or algorithm.eval_env_runner
        pipeline: Any = getattr(algorithm, "env_to_module_connector", None)
        if runner is not None:
            pipeline = connectors.pipelines_of(runner)[COMPONENT_ENV_TO_MODULE_CONNECTOR]
        if pipeline is None:
            return []
        return [path[-1] for path in connectors.paths({"": pipeline})]

    def _write_once(self, file: Folder, text: str) -> None:
        if str(file) not in self._kept:
            self._kept.add(str(file))
            write = functools.partial(_publish, file, text)
            tally = self._run.faults.callbacks["evaluation"]
            self._run.writes.submit(Call(write, "the hyperparameters", tally))


def _publish(file: Folder, text: str) -> None:
    parent, name = posixpath.split(file.path)
    with Folder(file.filesystem, parent).publish(name, overwrite=True) as draft:
        draft.file.write(text.encode())
