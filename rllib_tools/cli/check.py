"""`rllib-tools check`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from rllib_tools.cli import shared


def check(
    path: Annotated[
        str,
        shared.argument(help="A run, a Tune trial or experiment, a checkpoint, or a YAML file."),
    ],
    play: Annotated[
        bool, typer.Option("--play", help="Also play the latest checkpoint, which is a pickle.")
    ] = False,
    ignore: Annotated[
        list[str] | None, shared.option(help="A check to leave out. Can be repeated.")
    ] = None,
    as_json: shared.Json = False,
) -> None:
    """Say what is wrong with a run, gravest first. The exit status is 1 if there is a problem.

    Example: rllib-tools check runs/my_run
    """
    from rllib_tools.api.check import check

    shared.prepare_for_reading()
    subject: Any = path
    if path.endswith((".yaml", ".yml")):
        from rllib_tools.training.launch import load_experiment

        subject = load_experiment(Path(path)).config
    result = check(subject, play, ignore=ignore or ())
    shared.print_result(result, as_json)
    raise typer.Exit(1 if result.problems else 0)
