import shutil
from typing import Annotated

from rllib_tools.cli import shared


@shared.picks_episodes
def show(
    path: shared.Path,
    pick: shared.Pick,
    steps: Annotated[str | None, shared.option(help="Only these steps, such as 100-120.")] = None,
    keys: shared.Keys = None,
    exclude: shared.Exclude = None,
    as_json: shared.Json = False,
) -> None:
    """Show one episode: its summary and its steps.

    With a --where on steps, it opens around the first step that met it.

    Example: rllib-tools show runs/my_run --iteration 10 --worst --keys 'info/*'
    """
    from rllib_tools.analysis.query.where.condition import Condition
    from rllib_tools.analysis.tables import showing
    from rllib_tools.analysis.tables.step_table import Flattener
    from rllib_tools.api.picking import open_episodes, query_of
    from rllib_tools.episodes.codec.record import WHOLE, Parts

    query = query_of(pick, judges=False)
    wanted, flatten = showing.parse_steps(steps) if steps else None, Flattener(keys, exclude)
    episodes = open_episodes(path, query)
    entry, first_step = episodes.pick_one(query)
    episode = episodes.load_one(entry, WHOLE if entry.incident else Parts.of(flatten.selection))
    flat = flatten(episode)
    if as_json:
        shared.print_json(
            showing.as_data(episode, flat, showing.within(episode, wanted), first_step)
        )
        return
    if first_step is not None:
        wanted = wanted or showing.around(first_step)
    width = shutil.get_terminal_size((0, 0)).columns or None
    first = [name.text for name in Condition(query.where).names] if query.where else []
    print(showing.describe(episode, flat, showing.within(episode, wanted), width, first))
    if first_step is not None:
        print(f"The condition is first met at step {first_step}.")
