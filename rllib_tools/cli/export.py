"""`rllib-tools export`."""

from typing import TYPE_CHECKING, Annotated

import typer

from rllib_tools.cli import shared
from rllib_tools.support import checks

if TYPE_CHECKING:
    from rllib_tools.analysis.query import Query


@shared.picks_episodes
def export(
    path: shared.Path,
    pick: "Query",
    to: Annotated[
        str, shared.option(help="parquet, csv, or rllib for a dataset that BC trains on.")
    ],
    output: Annotated[
        str | None,
        shared.option("--output", "-o", help="By default steps.parquet, steps.csv or dataset/."),
    ] = None,
    keys: shared.Keys = None,
    exclude: shared.Exclude = None,
    agent: Annotated[str | None, shared.option(help="For rllib: whose steps to take.")] = None,
    env_scale: Annotated[
        bool, typer.Option("--env-scale", help="For rllib with normalize_actions=False.")
    ] = False,
) -> None:
    """Write steps as a table, or as an offline dataset.

    Example: rllib-tools export runs/my_run --to rllib --best -n 50 -o dataset
    """
    from rllib_tools.analysis import export as exporting
    from rllib_tools.analysis.steps import Flattener
    from rllib_tools.output.user_files import check_output

    checks.one_of("--to", to, ("parquet", "csv", "rllib"))
    if (keys or exclude) if to == "rllib" else (agent or env_scale):
        raise ValueError(
            "--keys and --exclude are for tables; --agent and --env-scale for --to rllib."
        )
    output = output or ("dataset" if to == "rllib" else f"steps.{to}")
    check_output(output, is_folder=to == "rllib")
    episodes = shared.open_episodes(path, pick.incidents)
    entries = episodes.pick(pick)
    if to == "rllib":
        count = exporting.export_dataset(episodes, entries, output, agent, not env_scale)
    else:
        count = exporting.export_table(episodes, entries, Flattener(keys, exclude), to, output)
    print(f"Wrote {count:,} rows to {output}.")
