"""`rllib-tools replay`."""

import contextlib
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from rllib_tools.cli import shared

if TYPE_CHECKING:
    from rllib_tools.analysis.query.picking import Query


@shared.picks_episodes
def replay(
    path: shared.Path,
    pick: "Query",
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

    options = shared.replay_options(env, env_config, trust, skip_infos=skip_infos, video=video)
    episodes = shared.open_episodes(path, pick)
    if debugger and as_json:
        raise ValueError("--pdb talks to you on the terminal, so it does not go with --json.")
    entries = [episodes.pick_one(pick)[0]] if debugger else episodes.pick(pick)
    with contextlib.redirect_stdout(sys.stderr):  # some envs print as they are imported
        result = replaying.replay_all(episodes, entries, options)
    if as_json:
        shared.print_json(result.to_dict())
    else:
        print(result)
    if debugger:
        replaying.debug(episodes, entries[0], options)
    raise typer.Exit(result.exit_status)
