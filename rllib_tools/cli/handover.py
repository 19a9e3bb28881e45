import contextlib
import os
import sys
from typing import Annotated

from rllib_tools.cli import shared


@shared.picks_episodes
def handover(
    path: shared.Path,
    pick: shared.Pick,
    to: Annotated[str, shared.option(help="A checkpoint, a trial's folder, best/ or module:name.")],
    env: shared.Env = None,
    env_config: shared.EnvConfig = None,
    trust: shared.Trust = False,
    output: Annotated[
        str | None, shared.option("--output", "-o", help="By default a new folder in handovers/.")
    ] = None,
    as_json: shared.Json = False,
) -> None:
    """Let a policy play on from many steps of one episode, to find where that was lost.

    A checkpoint is a pickle, and loading it runs code. Give only those that you trust.

    Example: rllib-tools handover scores --trial new --seed 1000003 --to old
    """
    from rllib_tools.api.hand_over import hand_over
    from rllib_tools.support import imports

    imports.search_also(os.getcwd())
    values = shared.json_object(env_config)
    with contextlib.redirect_stdout(sys.stderr):  # some envs print as they are imported
        result = hand_over(
            path, to=to, env=env, env_config=values, trust=trust, output=output, **pick
        )
    shared.print_result(result, as_json)
