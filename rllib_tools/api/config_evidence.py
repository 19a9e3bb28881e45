"""The evidence of a config that has not been trained."""

from collections.abc import Iterator

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from rllib_tools.analysis.checks.evidence.run import Evidence
from rllib_tools.runs.settings import Settings
from rllib_tools.runtime.settings import parameters_in
from rllib_tools.support.grids import variants


def evidence_of_config(config: AlgorithmConfig) -> Iterator[Evidence]:
    """Yields the evidence of each trial that the config's grids stand for."""
    every = variants(config.to_dict())
    for number, values in enumerate(every, 1):
        name = f"variant {number}" if every[1:] else "the config"
        yield Evidence(trial=name, settings=Settings(parameters_in(values)), is_live=True)
