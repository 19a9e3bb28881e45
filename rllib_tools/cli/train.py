"""`rllib-tools train`."""

from pathlib import Path
from typing import Annotated

import typer


def train(
    config: Annotated[
        Path, typer.Argument(help="A YAML file whose sections are AlgorithmConfig's methods.")
    ],
    check: Annotated[
        bool, typer.Option("--check", help="Only read the file, and print what it sets.")
    ] = False,
) -> None:
    """Train on Ray Tune. The exit status is 1 if a trial failed.

    Example: rllib-tools train configs/quickstart.yaml
    """
    from rllib_tools.training import launch, summary

    experiment = launch.load_experiment(config)
    if check:
        print(summary.settings(experiment))
        return
    results = launch.train(experiment)
    print(summary.outcome(results))
    raise typer.Exit(0 if summary.succeeded(results) else 1)
