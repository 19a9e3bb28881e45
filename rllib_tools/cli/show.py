"""`rllib-tools show`."""

from typing import TYPE_CHECKING

from rllib_tools.cli import shared

if TYPE_CHECKING:
    from rllib_tools.analysis.query import Query


@shared.picks_episodes
def show(
    path: shared.Path,
    pick: "Query",
    keys: shared.Keys = None,
    exclude: shared.Exclude = None,
    as_json: shared.Json = False,
) -> None:
    """Show one episode: its summary and its steps.

    Example: rllib-tools show runs/my_run --iteration 10 --worst --keys 'info/*'
    """
    from rllib_tools.analysis import steps

    episodes = shared.open_episodes(path, pick.incidents)
    episode = episodes.load_one(episodes.pick_one(pick))
    flat = steps.Flattener(keys, exclude)(episode)
    if as_json:
        shared.print_json(steps.as_data(episode, flat))
    else:
        print(steps.describe(episode, flat))
