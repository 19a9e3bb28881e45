import dataclasses
import os
import shlex
from typing import Annotated, Any

import typer

from rllib_tools.cli import shared
from rllib_tools.support import arguments


@shared.picks_episodes
def export(
    path: shared.Path,
    pick: shared.Pick,
    to: Annotated[
        str,
        shared.option(help="parquet, csv, jsonl, minari, rllib for BC, or onnx for a checkpoint."),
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
    env: shared.Env = None,
    env_config: shared.EnvConfig = None,
) -> None:
    """Write steps as a table or an offline dataset, episodes as one file, or a policy.

    A dataset is of the one agent that --agent names.

    Example: rllib-tools export runs/my_run --to rllib --best -n 50 -o dataset
    """
    from rllib_tools.analysis.export import jsonl, minari, rllib, table
    from rllib_tools.analysis.query.players import SingleAgentError
    from rllib_tools.analysis.tables.step_table import Flattener
    from rllib_tools.api.picking import open_episodes, query_of
    from rllib_tools.output.user_files import check_output

    query = query_of(pick, judges=False)
    arguments.one_of("--to", to, ("parquet", "csv", "jsonl", "rllib", "minari", "onnx"))
    if to == "onnx":
        if (
            keys
            or exclude
            or env_scale
            or dataclasses.replace(query, player=None) != query_of({"parallel": True})
        ):
            raise ValueError("--to onnx takes only -o, --module, --agent, --env and --env-config.")
        _export_policy(path, output or "policy.onnx", query.player, env, env_config)
        return
    if env or env_config:
        raise ValueError("--env and --env-config are for --to onnx.")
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


def _export_policy(
    path: str, output: str, player: Any, env: str | None, values: str | None
) -> None:
    from rllib_tools.evaluation.checkpoints.finding import find_checkpoint
    from rllib_tools.output.user_files import check_output, open_output
    from rllib_tools.support import imports

    check_output(output)
    found, given = find_checkpoint(path), shared.json_object(values)
    imports.search_also(os.getcwd())
    from rllib_tools.evaluation.shipping.exporting import export_onnx  # loads Ray

    exported = export_onnx(found, player, env, given)
    with open_output(output) as file:
        file.write(exported.data)
    print(
        f"Wrote {output}, from {', '.join(exported.inputs)} to {', '.join(exported.outputs)}.\n"
        f"It gave the checkpoint's greedy action at all {exported.num_steps:,} steps of "
        f"{exported.num_episodes} episodes."
    )
