"""What `rllib-tools train` prints before and after a run."""

import os
import shlex
import sys
from typing import TYPE_CHECKING

from rllib_tools.output.folder import Folder
from rllib_tools.output.tensorboard.trace import viewing_hint
from rllib_tools.support.paths import locate_record

if TYPE_CHECKING:
    from ray.tune import ResultGrid

    from rllib_tools.training.experiment import Experiment


def settings(experiment: "Experiment") -> str:
    config = experiment.config
    defaults = type(config)().to_dict()
    changed = {k: v for k, v in config.to_dict().items() if repr(v) != repr(defaults.get(k))}
    lines = [f"algorithm: {getattr(config.algo_class, '__name__', None)}"]
    lines += [f"{key}: {value!r}" for key, value in sorted(changed.items())]
    return "\n".join([*lines, f"stop: {experiment.run_config.stop!r}"])


class FinishedExperiment:
    def __init__(self, results: "ResultGrid") -> None:
        from ray.tune import ExperimentAnalysis

        self._results = results
        self._folder = Folder(results.filesystem, results.experiment_path)
        # `ResultGrid` counts a trial that was interrupted as terminated.
        analysis = ExperimentAnalysis(self._folder.path, storage_filesystem=results.filesystem)
        self._finished = len([t for t in analysis.trials if t.status == t.TERMINATED])
        self._unfinished = [t for t in analysis.trials if t.status not in (t.TERMINATED, t.ERROR)]

    @property
    def succeeded(self) -> bool:
        """Whether there were trials, and all ran to their end."""
        return self._finished > 0 and self._finished == len(self._results)

    def describe(self, config_file: str) -> str:
        results, shown = self._results, _shortest(str(self._folder))
        lines = [
            "",
            f"{self._finished} of {len(results)} trials finished. Everything is in {shown}",
        ]
        for result in (results[i] for i in range(len(results))):
            if result.error is not None:
                cause = str(result.error).strip().splitlines()[-1]
                lines.append(f"Failed: {_shortest(str(result.path))}: {cause}")
        recorded = Folder(*locate_record(results))
        if str(recorded) != str(self._folder):
            lines.append(f"What was recorded is in {_shortest(str(recorded))}")
        # Where the venv is not activated, its commands need their path.
        tools = os.path.dirname(sys.executable)
        prefix = _shortest(tools) + os.sep if tools.startswith(os.getcwd() + os.sep) else ""
        tool, path = f"  {prefix}rllib-tools", shlex.quote(shown)
        if self._unfinished:
            lines += ["", "Training was interrupted. To go on from the latest checkpoints:"]
            lines.append(f"{tool} train {shlex.quote(config_file)} --resume {path}")
            if not all(trial.checkpoint for trial in self._unfinished):
                lines.append(
                    "A trial without a checkpoint starts over. To have them, put "
                    "`checkpoint_config: {checkpoint_frequency: 10}` under `run`."
                )
        shown = _shortest(str(recorded))
        path = shlex.quote(shown)
        lines += ["", "To see whether anything is wrong:", f"{tool} check {path}"]
        files = recorded.files()
        if any("/traces/" in file for file in files):
            hint = viewing_hint(shown).replace("  tensorboard", f"  {prefix}tensorboard")
            lines += ["", "To see the traced episodes:", hint]
        if any("/episodes/" in file for file in files):
            lines += ["", "To study the evaluation episodes:", f"{tool} ls {path}"]
            lines += [f"{tool} show {path} --worst", f"{tool} replay {path} --worst --trust"]
            lines.append(f"{tool} view {path} --trust")
            lines.append(f"{tool} report {path}")
        if any("/incidents/" in file for file in files):
            lines += ["", "To see what went wrong, and open the debugger there:"]
            lines.append(f"{tool} show {path} --incidents")
            lines.append(f"{tool} replay {path} --incidents --trust --pdb")
        return "\n".join(lines)


def _shortest(path: str) -> str:
    return os.path.relpath(path) if path.startswith(os.getcwd() + os.sep) else path
