"""Keeps the hyperparameters of each evaluation, which PBT changes and an output_dir lacks."""

import json
import posixpath

from rllib_tools.episodes.codec.fingerprint import fingerprint
from rllib_tools.evaluation.options import EvaluationOptions
from rllib_tools.output.write import Call
from rllib_tools.runs.parameters import parameters_file
from rllib_tools.runtime.run import LiveRun
from rllib_tools.runtime.settings import class_names, stored_parameters
from rllib_tools.support.log import describe_failure


def keep_parameters(run: LiveRun, options: EvaluationOptions, kept: set[str]) -> str | None:
    """Writes the config to params/ unless it is among the files `kept`. Returns its digest."""
    try:
        stored = stored_parameters(run, has_output_dir=options.output_dir is not None)
        stored["__parts__"] = class_names(run)
    except Exception:  # the episodes are worth more than these
        run.warn("parameters", describe_failure("Noting the hyperparameters"))
        return None
    digest = f"params-{fingerprint(stored)}"
    parent, name = posixpath.split(str(parameters_file(digest)))
    folder = run.folder(options.output_dir) / parent

    def publish() -> None:
        with folder.publish(name, overwrite=True) as draft:
            draft.file.write(json.dumps(stored, indent=1).encode())

    if str(folder / name) not in kept:
        kept.add(str(folder / name))
        run.writes.submit(Call(publish, "the hyperparameters", run.faults.callbacks["evaluation"]))
    return digest
