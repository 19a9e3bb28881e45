"""`rllib-tools train`."""

from pathlib import Path
from typing import Annotated

import typer

from rllib_tools.cli import shared


def train(
    config: Annotated[
        str, shared.argument(help="A YAML file whose sections are AlgorithmConfig's methods.")
    ],
    check: Annotated[
        bool,
        typer.Option("--check", help="Only read the file, print what it sets, and check that."),
    ] = False,
    resume: Annotated[
        str | None, shared.option(help="The folder of an experiment of this file, to go on with.")
    ] = None,
) -> None:
    """Train on Ray Tune. The exit status is 1 if a trial failed or was interrupted.

    Example: rllib-tools train configs/quickstart.yaml
    """
    from rllib_tools.training import launch, summary

    try:
        experiment = launch.load_experiment(Path(config))
        if check:
            from rllib_tools.api.check import check as check_config

            result = check_config(experiment.config, seconds=0)
            print(f"{summary.settings(experiment)}\n\n{result}")
            raise typer.Exit(1 if result.problems else 0)
        outcome = summary.FinishedExperiment(launch.train(experiment, resume))
    except KeyboardInterrupt:
        print("Training was interrupted.")
        raise typer.Exit(1) from None
    print(outcome.describe(config))
    raise typer.Exit(0 if outcome.succeeded else 1)
