import dataclasses
import shlex
from typing import Annotated

import typer

from rllib_tools.cli import shared
from rllib_tools.support import arguments


@shared.picks_episodes
def export(
    path: shared.Path,
    pick: shared.Pick,
    to: Annotated[
        str, shared.option(help="parquet, csv, jsonl, minari, or rllib for BC to train on.")
    ],
    output: Annotated[
        str | None,
        shared.option(
            "--output",
            "-o",
            help="By default a name that fits --to. For Minari, a name-v0.",
        ),
    ] = None,
    keys: shared.Keys = None,
    exclude: shared.Exclude = None,
    env_scale: Annotated[
        bool, typer.Option("--env-scale", help="For rllib with normalize_actions=False.")
    ] = False,
) -> None:
    """Write steps as a table or an offline dataset, or episodes as one file to keep.

    A dataset is of the one agent that --agent names.

    Example: rllib-tools export runs/my_run --to rllib --best -n 50 -o dataset
    """
    from rllib_tools.analysis.export import jsonl, minari, rllib, table
    from rllib_tools.analysis.query.players import SingleAgentError
    from rllib_tools.analysis.tables.step_table import Flattener
    from rllib_tools.api.picking import open_episodes, query_of
    from rllib_tools.output.user_files import check_output

    query = query_of(pick, judges=False)
    arguments.one_of("--to", to, ("parquet", "csv", "jsonl", "rllib", "minari"))
    picks_series_of_dataset = (keys or exclude) and to not in ("parquet", "csv")
    if picks_series_of_dataset or (env_scale and to != "rllib"):
        raise ValueError("--keys and --exclude are for tables, and --env-scale is for --to rllib.")
    if to == "minari":
        output = output or ""
        minari.dataset_folder(output)
    elif to == "jsonl":
        output = output or "episodes.jsonl"
        jsonl.check_output(output)
    else:
        output = output or ("dataset" if to == "rllib" else f"steps.{to}")
        check_output(output, is_folder=to == "rllib")
    try:
        episodes = open_episodes(path, query)
    except SingleAgentError:
        episodes = open_episodes(path, dataclasses.replace(query, player=None))
    agent = query.player.name if query.player and query.player.kind == "agent" else None
    entries = episodes.pick(query)
    if to == "jsonl":
        jsonl.export_jsonl(episodes, entries, output)
        print(f"Wrote {len(entries):,} episodes to {output}. To play their starts:")
        print(f"  rllib-tools evaluate CHECKPOINT --starts {shlex.quote(output)}")
        return
    if to == "minari":
        count, notes = minari.export_minari(episodes, entries, output, agent)
        print(f"Wrote {count:,} steps. Open them with minari.load_dataset({output!r}).")
        for note in notes:
            print(note)
        return
    if to == "rllib":
        count = rllib.export_dataset(episodes, entries, output, agent, not env_scale)
    else:
        count = table.export_table(episodes, entries, Flattener(keys, exclude), to, output)
    print(f"Wrote {count:,} rows to {output}.")
