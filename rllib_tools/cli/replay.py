import contextlib
import sys
from typing import Annotated

import typer

from rllib_tools.cli import shared


@shared.picks_episodes
def replay(
    path: shared.Path,
    pick: shared.Pick,
    trust: shared.Trust = False,
    env: shared.Env = None,
    env_config: shared.EnvConfig = None,
    skip_infos: Annotated[bool, typer.Option("--skip-infos", help="Do not compare infos.")] = False,
    video: Annotated[str | None, shared.option(help="Render one episode to .mp4 or .gif.")] = None,
    debugger: Annotated[
        bool,
        typer.Option("--pdb", help="Open the debugger where the env raises, or in its last step."),
    ] = False,
    as_json: shared.Json = False,
) -> None:
    """Replay seeds and actions in a fresh env. The exit status is 1 if anything differs.

    Example: rllib-tools replay runs/my_run --trust --worst --video worst.mp4
    """
    from rllib_tools.analysis.replay import replaying
    from rllib_tools.api.picking import open_episodes, query_of
    from rllib_tools.api.replay import replay_options

    values = shared.json_object(env_config)
    if debugger and as_json:
        raise ValueError("--pdb talks to you on the terminal, so it does not go with --json.")
    query = query_of(pick, judges=False)
    options = replay_options(
        env, values, trust, skip_infos=skip_infos, video=video, to_trust=shared.trusting_command()
    )
    episodes = open_episodes(path, query)
    entries = [episodes.pick_one(query)[0]] if debugger else episodes.pick(query)
    with contextlib.redirect_stdout(sys.stderr):  # some envs print as they are imported
        result = replaying.replay_all(episodes, entries, options)
    shared.print_result(result, as_json)
    if debugger:
        replaying.debug(episodes, entries[0], options)
    raise typer.Exit(result.exit_status)
