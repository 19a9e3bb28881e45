"""The entry point. Commands import what they need when they run, so that `--help` is quick."""

import faulthandler
import importlib
import sys
import traceback
import warnings
from typing import Annotated

import typer

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
# Each is a function in the module of its name. `--help` lists them in this order.
_COMMANDS = "train check evaluate ls show compare trace view report replay handover export"
for _name in _COMMANDS.split():
    app.command()(getattr(importlib.import_module(f"rllib_tools.cli.{_name}"), _name))


@app.callback()
def _group(
    debug: Annotated[
        bool, typer.Option("--debug", help="Show an error's traceback. It may stand anywhere.")
    ] = False,
) -> None:
    """Train or evaluate RLlib agents, and see what they really did."""


def main() -> None:
    """Runs a command. An error becomes one line, and the exit status 2."""
    warnings.showwarning = lambda message, *_, **__: print(f"warning: {message}", file=sys.stderr)
    # A simulator that crashes the process would otherwise do so without a word.
    faulthandler.enable(sys.__stderr__ or 2, all_threads=False)
    arguments = sys.argv[1:]
    try:
        app([each for each in arguments if each != "--debug"])
    except Exception as error:
        if "--debug" in arguments:
            traceback.print_exc()
        print(f"error: {' '.join(_describe(error).split())}", file=sys.stderr)
        sys.exit(2)


def _describe(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "Memory ran out. Pick fewer episodes, or fewer series with --keys."
    # Our own messages are of these kinds, and name the fix.
    if isinstance(error, ValueError | OSError | ImportError):
        return str(error)
    return f"{type(error).__name__}: {error}. To see where, add --debug."
