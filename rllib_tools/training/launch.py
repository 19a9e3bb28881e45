"""Runs a config file on Tune."""

import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING

from rllib_tools.support import imports
from rllib_tools.training.quiet import hush
from rllib_tools.training.yaml_file import read_yaml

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
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path}: {error}") from error


def train(experiment: "Experiment") -> "ResultGrid":
    import ray
    from ray import tune

    from rllib_tools.training.progress import Progress

    if not ray.is_initialized():
        ray.init(
            logging_level=logging.ERROR,
            include_dashboard=None if "RAY_ADDRESS" in os.environ else False,
        )
    run_config = experiment.run_config
    if not run_config.verbose:
        run_config.callbacks = [*(run_config.callbacks or ()), Progress(run_config.stop)]
    tuner = tune.Tuner(
        experiment.config.algo_class,
        param_space=experiment.config,  # type: ignore[arg-type]
        run_config=run_config,
        tune_config=experiment.tune_config,
    )
    return tuner.fit()
