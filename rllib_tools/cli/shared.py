"""What the commands that study episodes have in common. It imports nothing heavy."""

import contextlib
import dataclasses
import functools
import gc
import inspect
import json
import shlex
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from rllib_tools.support.progress import ProgressLine

if TYPE_CHECKING:
    from rllib_tools.analysis.query.picking import Episodes, Query
    from rllib_tools.analysis.replay.envs import Recipe
    from rllib_tools.analysis.replay.replaying import Options
    from rllib_tools.episodes.episode import Episode

T = TypeVar("T")


def _not_empty(parameter: typer.CallbackParam, value: T) -> T:
    """Refuses an empty argument, which is what an unset shell variable gives."""
    values = value if isinstance(value, list | tuple) else [value]
    if "" in values:
        name = parameter.opts[0]
        shown = name if name.startswith("-") else name.upper()
        raise ValueError(f"{shown} is empty. Give a value.")
    return value


def argument(help: str) -> Any:
    """Declares an argument that must not be empty."""
    return typer.Argument(help=help, callback=_not_empty)


def option(*flags: str, help: str) -> Any:
    """Declares an option that must not be empty."""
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


def metric_query(metric: str | None, cost: str | None) -> "Query":
    """The query that picks all episodes, and judges them by the options `Metric` and `Cost`."""
    from rllib_tools.analysis.query import metrics
    from rllib_tools.analysis.query.picking import Query

    if metric is not None and cost is not None:
        raise ValueError("Give --metric or --cost, not both.")
    if cost is not None:
        return Query(metric=metrics.Metric(cost, lower_is_better=True))
    return Query(metric=metrics.Metric(metric or "return"))


def _pick(
    trial: Annotated[
        list[str] | None, option(help="An id, folder name or label, a glob, or values: lr=0.001.")
    ] = None,
    iteration: Annotated[
        list[str] | None, option(help="A number, a range such as 5-10, first or last.")
    ] = None,
    seed: Annotated[list[int] | None, typer.Option(help="An episode's seed.")] = None,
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
) -> "Query":
    from rllib_tools.analysis.query.players import Player

    if count > 1 and not (best or worst):
        raise ValueError("--count goes with --best or --worst.")
    if agent and module:
        raise ValueError("Give --agent or --module, not both.")
    if where and len(where) > 1:
        raise ValueError("Give --where once, and join conditions with `and` or `or`.")
    player = None
    if agent:
        player = Player("agent", agent)
    elif module:
        player = Player("module", module)
    return dataclasses.replace(
        metric_query(metric, cost),
        trials=trial or (),
        iterations=iteration or (),
        seeds=seed or (),
        ids=id or (),
        best=count if best else 0,
        worst=count if worst else 0,
        incidents=incidents,
        player=player,
        where=where[0] if where else None,
    )


def judges_episodes(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the options that pick and judge episodes, as its one argument `pick`."""
    shared = inspect.signature(_pick).parameters
    own = [p for name, p in inspect.signature(command).parameters.items() if name != "pick"]
    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own, *shared.values())]

    @functools.wraps(command)
    def run(**given: Any) -> None:
        command(pick=_pick(**{name: given.pop(name) for name in shared}), **given)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in parameters}
    return run


def picks_episodes(command: Callable[..., None]) -> Callable[..., None]:
    """Like `judges_episodes`, for a command that uses a metric only to pick the best or worst."""

    @functools.wraps(command)
    def run(pick: "Query", **given: Any) -> None:
        if not (pick.metric.is_return or pick.best or pick.worst):
            raise ValueError("Here --metric and --cost go with --best or --worst.")
        command(pick=pick, **given)

    return judges_episodes(run)


def open_episodes(path: str, pick: "Query") -> "Episodes":
    """Indexes the episodes under a path, with the player and the metric of a query."""
    from rllib_tools.analysis.query.picking import Episodes

    collect_garbage_seldom()
    return Episodes(
        path, incidents=pick.incidents, player=pick.player, metric=pick.metric, may_spawn=True
    )


def collect_garbage_seldom() -> None:
    """Slows the garbage collector, which would take a quarter of the time of parsing."""
    gc.set_threshold(100_000)


def progress(doing: str, total: int) -> contextlib.AbstractContextManager[Callable[[int], None]]:
    """Says at once that some episodes will be played, and then counts them on a `ProgressLine`."""
    print(f"{doing}: {total} episodes", file=sys.stderr, flush=True)
    return ProgressLine().counting(doing, total)


def json_object(text: str | None) -> dict[str, Any] | None:
    """Reads the option `--env-config`."""
    try:
        return None if text is None else {**json.loads(text)}
    except (ValueError, TypeError) as error:
        raise ValueError(
            f'--env-config must be a JSON object such as {{"size": 4}}: {error}'
        ) from error


def replay_options(env: str | None, env_config: str | None, trust: bool, **more: Any) -> "Options":
    """The options with which a command replays episodes."""
    from rllib_tools.analysis.replay.replaying import Options

    return Options(
        env=env,
        env_config=json_object(env_config),
        trust=trust,
        command=shlex.join(["rllib-tools", *sys.argv[1:]]),
        from_checkpoint=_recipe_from_checkpoint,
        **more,
    )


def _recipe_from_checkpoint(episode: "Episode", env: str | None) -> "Recipe":
    from rllib_tools.training.quiet import hush

    hush()
    from rllib_tools.evaluation.checkpoints.recipes import recipe_from_checkpoint  # loads Ray

    return recipe_from_checkpoint(episode, env)


def print_json(data: object) -> None:
    """Prints strict JSON, in which a number that is not finite is null."""
    import orjson

    print(orjson.dumps(data, option=orjson.OPT_INDENT_2).decode())
