from typing import Annotated

from rllib_tools.cli import shared


@shared.picks_episodes
def report(
    path: shared.Path,
    pick: shared.Pick,
    output: Annotated[
        str, shared.option("--output", "-o", help="The file to write.")
    ] = "report.html",
    keys: shared.Keys = None,
    exclude: shared.Exclude = None,
) -> None:
    """Write the page of `view` as one HTML file that opens offline, with fewer episodes.

    Example: rllib-tools report runs/my_run -o report.html
    """
    from rllib_tools.api.report import report

    print(report(path, output, keys=keys, exclude=exclude, **pick))
