from typing import Annotated

import typer

from rllib_tools.cli import shared


@shared.picks_episodes
def ls(
    path: shared.Path,
    pick: shared.Pick,
    each: Annotated[bool, typer.Option("--episodes", help="List episodes.")] = False,
    group: Annotated[
        bool, typer.Option("--group", help="Join trials that differ only in their seed, and rank.")
    ] = False,
    as_json: shared.Json = False,
) -> None:
    """List evaluations, their episodes, runs that have none, or the settings of a sweep.

    Example: rllib-tools ls runs/my_run --episodes --iteration last
    """
    from rllib_tools.api.listing import list_runs
    from rllib_tools.api.picking import query_of

    rows, lines = list_runs(path, query_of(pick), each, group)
    if as_json:
        shared.print_json(rows)
    else:
        print(*lines, sep="\n")
