"""The entry point. Commands import what they need when they run, so that `--help` is quick."""

import sys

import typer

from rllib_tools.cli import train

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command()(train.train)


@app.callback()
def _group() -> None:
    """Train RLlib agents from a YAML file, and see what they really did."""


def main() -> None:
    try:
        app()
    except (ValueError, OSError) as error:
        print(f"error: {' '.join(str(error).split())}", file=sys.stderr)
        sys.exit(2)
