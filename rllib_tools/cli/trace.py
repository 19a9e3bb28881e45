"""`rllib-tools trace`."""

from typing import TYPE_CHECKING, Annotated

from rllib_tools.cli import shared

if TYPE_CHECKING:
    from rllib_tools.analysis.query.picking import Query


@shared.picks_episodes
def trace(
    path: shared.Path,
    pick: "Query",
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
    from rllib_tools.output.tensorboard.trace import viewing_hint
    from rllib_tools.output.user_files import check_output

    if output is not None:
        check_output(output, is_folder=True)
    flatten = Flattener(keys, exclude)
    folder, count = tracing.write_traces(shared.open_episodes(path, pick), pick, flatten, output)
    print(f"Wrote {count} traces. To see them:\n{viewing_hint(folder)}")
