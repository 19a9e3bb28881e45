"""Runs a config file on Tune."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rllib_tools.support import imports
from rllib_tools.support.paths import absolute
from rllib_tools.support.quiet import hush, start_ray
from rllib_tools.training.yaml_file import SettingError, line_of, read_yaml

if TYPE_CHECKING:
    from ray.tune import ResultGrid

    from rllib_tools.training.experiment import Experiment


def load_experiment(path: Path) -> "Experiment":
    """Reads and checks a config file. It may import modules next to it or in the current folder."""
    try:
        sections = read_yaml(path)
        hush()
        imports.search_also(os.getcwd(), str(path.parent))
        from rllib_tools.training.experiment import build_experiment  # loads Ray

        return build_experiment(sections)
    except SettingError as error:
        raise ValueError(f"{path}: Line {line_of(path, error.keys)}: {error}") from error
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path}: {error}") from error


def train(experiment: "Experiment", resume: str | None = None) -> "ResultGrid":
    """Runs an experiment, or goes on with the one in the folder `resume`."""
    from ray import tune

    from rllib_tools.compat.private import registering
    from rllib_tools.training.progress import IterationPrinter

    if resume is not None:
        resume = absolute(resume)
        if not tune.Tuner.can_restore(resume):
            raise ValueError(
                f"{resume} is not an experiment's folder. Give the one that `train` named."
            )
    start_ray()
    trainable: Any = experiment.config.algo_class
    run_config = experiment.run_config
    with registering(experiment.env_factories):
        if resume is not None:
            return tune.Tuner.restore(resume, trainable, resume_errored=True).fit()
        if not run_config.verbose:
            printer = IterationPrinter(run_config.stop)
            run_config.callbacks = [*(run_config.callbacks or ()), printer]
        return tune.Tuner(
            trainable,
            param_space=experiment.config,  # type: ignore[arg-type]
            run_config=run_config,
            tune_config=experiment.tune_config,
        ).fit()
