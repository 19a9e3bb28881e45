"""What `rllib-tools train` prints before and after a run."""

import os
import shlex
import sys
from typing import TYPE_CHECKING

from rllib_tools.output.folder import Folder
from rllib_tools.output.tensorboard.trace import viewing_hint

if TYPE_CHECKING:
    from ray.tune import ResultGrid

    from rllib_tools.training.experiment import Experiment


def settings(experiment: "Experiment") -> str:
    """Lists what differs from the algorithm's defaults."""
    config = experiment.config
    defaults = type(config)().to_dict()
    changed = {k: v for k, v in config.to_dict().items() if repr(v) != repr(defaults.get(k))}
    lines = [f"algorithm: {getattr(config.algo_class, '__name__', None)}"]
    lines += [f"{key}: {value!r}" for key, value in sorted(changed.items())]
    return "\n".join([*lines, f"stop: {experiment.run_config.stop!r}"])


def succeeded(results: "ResultGrid") -> bool:
    """False too if the run was interrupted, or a trial never started."""
    return bool(results.num_terminated == len(results) > 0)


def outcome(results: "ResultGrid") -> str:
    """Says where things are and what to run next."""
    folder = Folder(results.filesystem, results.experiment_path)
    files = folder.files()
    shown = _shortest(str(folder))
    lines = [
        "",
        f"{results.num_terminated} of {len(results)} trials finished. Everything is in {shown}",
    ]
    for result in (results[i] for i in range(len(results))):
        if result.error is not None:
            cause = str(result.error).strip().splitlines()[-1]
            lines.append(f"Failed: {_shortest(result.path)}: {cause}")
    # Where the venv is not activated, its commands need their path.
    tools = os.path.dirname(sys.executable)
    prefix = _shortest(tools) + os.sep if tools.startswith(os.getcwd() + os.sep) else ""
    if any("/traces/" in file for file in files):
        lines += [
            "",
            "To see the traced episodes:",
            viewing_hint(shown).replace("  tensorboard", f"  {prefix}tensorboard"),
        ]
    if any("/episodes/" in file for file in files):
        tool, path = f"  {prefix}rllib-tools", shlex.quote(shown)
        lines += ["", "To study the evaluation episodes:", f"{tool} ls {path}"]
        lines += [f"{tool} show {path} --worst", f"{tool} report {path}"]
    return "\n".join(lines)


def _shortest(path: str) -> str:
    return os.path.relpath(path) if path.startswith(os.getcwd() + os.sep) else path
