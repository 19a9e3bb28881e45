"""Reads the options that pick and judge episodes, for the commands and the functions."""

import inspect
from collections.abc import Iterable
from typing import Any

from rllib_tools.analysis.query.commands import parse_seeds
from rllib_tools.analysis.query.metrics import Metric
from rllib_tools.analysis.query.picking import Episodes, Iterations, Query, Trials, several
from rllib_tools.analysis.query.players import Player
from rllib_tools.support import arguments
from rllib_tools.support.paths import Readable


def query_of(options: dict[str, Any], *, judges: bool = True) -> Query:
    """Reads the options, which have the names of the command line's.

    Args:
        judges: False if a metric serves only to pick the best or the worst.
    """
    for name in options:
        arguments.one_of("option", name, inspect.signature(_query).parameters)
    query = _query(**options)
    if not judges and not (query.metric.is_return or query.best or query.worst):
        raise ValueError("Here --metric and --cost go with --best or --worst.")
    return query


def open_episodes(path: Readable, query: Query) -> Episodes:
    """Indexes the episodes under a path, with the player and the metric of a query."""
    return Episodes(
        path,
        incidents=query.incidents,
        player=query.player,
        metric=query.metric,
        may_spawn=query.parallel,
    )


def _query(
    *,
    trial: Trials = None,
    iteration: Iterations = None,
    seed: int | str | Iterable[int | str] | None = None,
    id: str | Iterable[str] | None = None,
    where: str | None = None,
    agent: object = None,
    module: str | None = None,
    best: bool = False,
    worst: bool = False,
    count: int = 1,
    incidents: bool = False,
    metric: str | None = None,
    cost: str | None = None,
    parallel: bool = False,
) -> Query:
    for name, flag in (("best", best), ("worst", worst), ("incidents", incidents)):
        arguments.flag(name, flag)
    if arguments.whole_number("count", count) > 1 and not (best or worst):
        raise ValueError("--count goes with --best or --worst.")
    seeds, ids = _seeds(seed), several(id)
    if (seed is not None and not seeds) or (id is not None and not ids):
        raise ValueError("An empty list of seeds or ids picks no episode. Leave it out for all.")
    by_run = Query.of(iteration, trial, where)
    return Query(
        trials=by_run.trials,
        iterations=by_run.iterations,
        seeds=seeds,
        ids=arguments.strings("id", ids, "['3f2a']"),
        best=count if best else 0,
        worst=count if worst else 0,
        incidents=incidents,
        player=_player(agent, module),
        where=where,
        metric=_metric(metric, cost),
        parallel=parallel,
    )


def _seeds(given: object) -> frozenset[int]:
    seeds: set[int] = set()
    for each in several(given):
        if isinstance(each, str):
            seeds.update(parse_seeds(each))
        else:
            seeds.add(arguments.whole_number("seed", each, least=0))
    return frozenset(seeds)


def _player(agent: object, module: str | None) -> Player | None:
    if agent is not None and module is not None:
        raise ValueError("Give --agent or --module, not both.")
    if agent is not None:
        return Player("agent", str(agent))
    return None if module is None else Player("module", module)


def _metric(metric: str | None, cost: str | None) -> Metric:
    if metric is not None and cost is not None:
        raise ValueError("Give --metric or --cost, not both.")
    if cost is not None:
        return Metric(cost, lower_is_better=True)
    return Metric("return" if metric is None else metric)
