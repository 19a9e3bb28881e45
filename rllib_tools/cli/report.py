"""`rllib-tools report`."""

from typing import TYPE_CHECKING, Annotated

from rllib_tools.cli import shared

if TYPE_CHECKING:
    from rllib_tools.analysis.query.picking import Query


@shared.picks_episodes
def report(
    path: shared.Path,
    pick: "Query",
    output: Annotated[
        str, shared.option("--output", "-o", help="The file to write.")
    ] = "report.html",
    keys: shared.Keys = None,
    exclude: shared.Exclude = None,
) -> None:
    """Write the page of `view` as one HTML file that opens offline, with fewer episodes.

    Example: rllib-tools report runs/my_run -o report.html
    """
    from rllib_tools.analysis.tables.step_table import Flattener
    from rllib_tools.api.picking import collect_garbage_seldom
    from rllib_tools.output.user_files import check_output
    from rllib_tools.viewer.report import write_report

    check_output(output)
    collect_garbage_seldom()
    size, notes = write_report(path, pick, Flattener(keys, exclude), output)
    print(f"Wrote {output} ({size / 1e6:.1f} MB). Open it in a browser.", *notes, sep="\n")
