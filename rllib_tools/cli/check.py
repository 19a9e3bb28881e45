"""`rllib-tools check`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from rllib_tools.cli import shared


def check(
    path: Annotated[
        str | None,
        shared.argument(help="A run, a Tune trial or experiment, a checkpoint, or a YAML file."),
    ] = None,
    env: Annotated[
        str | None, shared.option(help="Test this env alone: module:name, or a Gymnasium id.")
    ] = None,
    env_config: shared.EnvConfig = None,
    seconds: Annotated[
        float, typer.Option(min=0, help="About how long the experiments on an env may take.")
    ] = 30,
    play: Annotated[
        bool, typer.Option("--play", help="Also play the latest checkpoint, which is a pickle.")
    ] = False,
    ignore: Annotated[
        list[str] | None, shared.option(help="A check to leave out. Can be repeated.")
    ] = None,
    as_json: shared.Json = False,
) -> None:
    """Say what is wrong with a run or an env, gravest first. A problem gives exit status 1.

    Example: rllib-tools check runs/my_run
    """
    from rllib_tools.api.check import check

    shared.prepare_for_reading()
    subject: Any = path
    if path is not None and path.endswith((".yaml", ".yml")):
        from rllib_tools.training.launch import load_experiment

        subject = load_experiment(Path(path)).config
    result = check(
        subject,
        play,
        env=env,
        env_config=shared.json_object(env_config),
        seconds=seconds,
        ignore=ignore or (),
    )
    shared.print_result(result, as_json)
    raise typer.Exit(1 if result.problems else 0)
