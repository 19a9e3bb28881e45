"""`rllib-tools replay`."""

import json
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rllib_tools.cli import shared

if TYPE_CHECKING:
    from rllib_tools.analysis.query import Query


def _mapping(text: str | None) -> dict[str, Any] | None:
    try:
        return None if text is None else {**json.loads(text)}
    except (ValueError, TypeError) as error:
        raise ValueError(
            f'--env-config must be a JSON object such as {{"size": 4}}: {error}'
        ) from error


@shared.picks_episodes
def replay(
    path: shared.Path,
    pick: "Query",
    env: Annotated[
        str | None, shared.option(help="A class or factory as module:name, or a Gymnasium id.")
    ] = None,
    env_config: Annotated[str | None, shared.option(help="The env's config, as JSON.")] = None,
    skip_infos: Annotated[bool, typer.Option("--skip-infos", help="Do not compare infos.")] = False,
    video: Annotated[str | None, shared.option(help="Render one episode to .mp4 or .gif.")] = None,
    as_json: shared.Json = False,
) -> None:
    """Replay seeds and actions in a fresh env. The exit status is 1 if anything differs.

    Example: rllib-tools replay runs/my_run --env my_envs:Maze --worst --video worst.mp4
    """
    from rllib_tools.analysis import replay as replaying

    options = replaying.Options(env, _mapping(env_config), skip_infos, video)
    episodes = shared.open_episodes(path)
    entries = episodes.pick(pick)
    rows = list(replaying.replay_all(episodes, entries, options))
    confirmed = sum(row["confirmed"] for row in rows)
    if as_json:
        shared.print_json(rows)
    else:
        print(
            *map(replaying.describe, rows),
            f"{confirmed} of {len(entries)} episodes confirmed.",
            sep="\n",
        )
        if video:
            print(f"Wrote {video}." if confirmed else "No video: it would not show what happened.")
    raise typer.Exit(0 if confirmed == len(entries) else 1)
