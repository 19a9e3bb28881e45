"""Keeps the hyperparameters of each evaluation, which PBT changes and an output_dir lacks."""

import functools
import json
import posixpath

from ray.tune.utils.util import SafeFallbackEncoder

from rllib_tools.episodes.codec.fingerprint import fingerprint
from rllib_tools.episodes.parameters import parameters_file, parameters_of, without_secrets
from rllib_tools.evaluation.options import EvaluationOptions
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
        file = run.folder(options.output_dir) / str(parameters_file(digest))
        if str(file) not in self._kept:
            self._kept.add(str(file))
            write = functools.partial(_publish, file, json.dumps(parameters, indent=1))
            run.writes.submit(
                Call(write, "the hyperparameters", run.faults.callbacks["evaluation"])
            )
        return digest


def _publish(file: Folder, text: str) -> None:
    parent, name = posixpath.split(file.path)
    with Folder(file.filesystem, parent).publish(name, overwrite=True) as draft:
        draft.file.write(text.encode())
