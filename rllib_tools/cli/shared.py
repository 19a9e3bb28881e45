"""The options and helpers that the commands share. It imports nothing heavy."""

import contextlib
import functools
import gc
import inspect
import json
import shlex
import sys
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import typer

from rllib_tools.support.progress import ProgressLine
from rllib_tools.support.quiet import hush

T = TypeVar("T")
Command = Callable[..., None]
# The values of the options that pick episodes, by name.
Pick = dict[str, Any]


def _not_empty(parameter: typer.CallbackParam, value: T) -> T:
    """Refuses an empty argument, which is what an unset shell variable gives."""
    values = value if isinstance(value, list | tuple) else [value]
    if "" in values:
        name = parameter.opts[0]
        shown = name if name.startswith("-") else name.upper()
        raise ValueError(f"{shown} is empty. Give a value.")
    return value


def argument(help: str) -> Any:
    return typer.Argument(help=help, callback=_not_empty)


def option(*flags: str, help: str) -> Any:
    return typer.Option(*flags, help=help, callback=_not_empty)


Path = Annotated[str, argument(help="An episode file, a run or an experiment; local or a URI.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Env = Annotated[str | None, option(help="A class or factory as module:name, or a Gymnasium id.")]
EnvConfig = Annotated[str | None, option(help="Values for the env's config, as JSON.")]
Trust = Annotated[
    bool, typer.Option("--trust", help="Build the run's own env, from a pickle that it kept.")
]
Metric = Annotated[
    str | None,
    option("--metric", help="Judge by this, not the return: success, 'max(info/height)'."),
]
Cost = Annotated[str | None, option("--cost", help="Like --metric, but lower is better.")]
Keys = Annotated[
    list[str] | None,
    option("--keys", help="A glob pattern of series, such as 'info/*'. Can be repeated."),
]
Exclude = Annotated[
    list[str] | None, option("--exclude", help="A glob pattern of series to leave out.")
]


def _pick(
    trial: Annotated[
        list[str] | None, option(help="An id, folder name or label, a glob, or values: lr=0.001.")
    ] = None,
    iteration: Annotated[
        list[str] | None, option(help="A number, a range such as 5-10, first or last.")
    ] = None,
    seed: Annotated[list[str] | None, option(help="A seed, or several: 3,17,40-49.")] = None,
    id: Annotated[
        list[str] | None, option(help="An episode's id, or its first characters.")
    ] = None,
    where: Annotated[
        list[str] | None, option(help="A condition: 'info/collision > 0 and length < 50'.")
    ] = None,
    agent: Annotated[str | None, option(help="Go by this agent's return.")] = None,
    module: Annotated[str | None, option(help="Go by the return of this module's agents.")] = None,
    best: Annotated[
        bool, typer.Option("--best", help="Only the best, by return or --metric.")
    ] = False,
    worst: Annotated[
        bool, typer.Option("--worst", help="Only the worst, by return or --metric.")
    ] = False,
    count: Annotated[
        int, typer.Option("--count", "-n", min=1, help="How many of the best or worst.")
    ] = 1,
    incidents: Annotated[
        bool, typer.Option("--incidents", help="Pick among the episodes that RecordIncidents kept.")
    ] = False,
    metric: Metric = None,
    cost: Cost = None,
) -> None:
    """Declares the options that pick and judge episodes. `api/picking.py` reads them."""


def picks_episodes(command: Command) -> Command:
    """Gives a command the options that pick and judge episodes, as a dict `pick`."""
    shared = inspect.signature(_pick).parameters
    own = [p for name, p in inspect.signature(command).parameters.items() if name != "pick"]
    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own, *shared.values())]

    @functools.wraps(command)
    def run(**given: Any) -> None:
        prepare_for_reading()
        pick = {name: given.pop(name) for name in shared}
        conditions = pick["where"] or [None]
        if len(conditions) > 1:
            raise ValueError("Give --where once, and join conditions with `and` or `or`.")
        command(pick={**pick, "where": conditions[0], "parallel": True}, **given)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in parameters}
    return run


def progress(doing: str, total: int) -> contextlib.AbstractContextManager[Callable[[int], None]]:
    """Says at once that some episodes will be played, and then counts them on a `ProgressLine`."""
    print(f"{doing}: {total} episodes", file=sys.stderr, flush=True)
    return ProgressLine().counting(doing, total)


def json_object(text: str | None) -> dict[str, Any] | None:
    try:
        return None if text is None else {**json.loads(text)}
    except (ValueError, TypeError) as error:
        raise ValueError(
            f'--env-config must be a JSON object such as {{"size": 4}}: {error}'
        ) from error


def print_result(result: Any, as_json: bool) -> None:
    if as_json:
        print_json(result.to_dict())
    else:
        print(result)


def prepare_for_reading() -> None:
    """Tunes the garbage collector and quiets Ray, which a library function must not do."""
    gc.set_threshold(100_000)  # the collector would take a quarter of the time of parsing
    hush()


def trusting_command() -> str:
    return shlex.join(["rllib-tools", *sys.argv[1:], "--trust"])


def print_json(data: object) -> None:
    """Prints strict JSON, in which a number that is not finite is null."""
    import orjson

    print(orjson.dumps(data, option=orjson.OPT_INDENT_2).decode())
