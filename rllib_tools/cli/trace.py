from typing import Annotated

from rllib_tools.cli import shared


@shared.picks_episodes
def trace(
    path: shared.Path,
    pick: shared.Pick,
    output: Annotated[
        str | None, shared.option("--output", "-o", help="By default PATH/traces/recorded.")
    ] = None,
    keys: shared.Keys = None,
    exclude: shared.Exclude = None,
) -> None:
    """Send recorded episodes to TensorBoard; by default each evaluation's first.

    Example: rllib-tools trace runs/my_run --seed 1000003
    """
    from rllib_tools.analysis.tables import tracing
    from rllib_tools.analysis.tables.step_table import Flattener
    from rllib_tools.api.picking import open_episodes, query_of
    from rllib_tools.output.tensorboard.trace import viewing_hint
    from rllib_tools.output.user_files import check_output

    query = query_of(pick, judges=False)
    if output is not None:
        check_output(output, is_folder=True)
    flatten = Flattener(keys, exclude)
    folder, count = tracing.write_traces(open_episodes(path, query), query, flatten, output)
    print(f"Wrote {count} traces. To see them:\n{viewing_hint(folder)}")
