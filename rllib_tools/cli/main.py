"""The entry point. Commands import what they need when they run, so that `--help` is quick."""

import sys
import warnings

import typer

from rllib_tools.cli import compare, export, ls, replay, report, show, trace, train

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for _command in (
    train.train,
    ls.ls,
    show.show,
    compare.compare,
    trace.trace,
    report.report,
    replay.replay,
    export.export,
):
    app.command()(_command)


@app.callback()
def _group() -> None:
    """Train RLlib agents from a YAML file, and see what they really did."""


def main() -> None:
    warnings.showwarning = lambda message, *_, **__: print(f"warning: {message}", file=sys.stderr)
    try:
        app()
    except (ValueError, OSError, ImportError) as error:
        print(f"error: {' '.join(str(error).split())}", file=sys.stderr)
        sys.exit(2)
