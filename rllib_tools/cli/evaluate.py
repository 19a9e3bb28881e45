"""`rllib-tools evaluate`."""

import os
import shlex
from typing import Annotated

import typer

from rllib_tools.cli import shared


def evaluate(
    checkpoints: Annotated[
        list[str], shared.argument(help="Checkpoints, trials' folders or best/; local or URIs.")
    ],
    episodes: Annotated[int, typer.Option("--episodes", "-n", min=1, help="For each.")] = 100,
    seed: Annotated[int, typer.Option(min=0, help="Episode i starts from seed + i.")] = 1_000_000,
    explore: Annotated[bool, typer.Option("--explore", help="Sample the actions.")] = False,
    env: shared.Env = None,
    env_config: Annotated[
        str | None, shared.option(help="Values for the env's config, as JSON.")
    ] = None,
    vary: Annotated[
        list[str] | None, shared.option(help="Values of the env's config to try: wind=0,5,10.")
    ] = None,
    label: Annotated[list[str] | None, shared.option(help="A name for each checkpoint.")] = None,
    runners: Annotated[int, typer.Option(min=0, help="Play on this many runners on Ray.")] = 0,
    fresh_envs: Annotated[
        bool, typer.Option("--fresh-envs", help="Build the env anew for each episode.")
    ] = False,
    max_steps: Annotated[int, typer.Option(min=1, help="Cut an episode here.")] = 100_000,
    fields: Annotated[
        list[str] | None, shared.option(help="What to write, as for RecordEvaluation. Repeat it.")
    ] = None,
    output: Annotated[
        str | None, shared.option("--output", "-o", help="By default a new folder in evaluations/.")
    ] = None,
) -> None:
    """Play checkpoints on the same seeds, and record the episodes.

    A checkpoint is a pickle, and loading it runs code. Give only those that you trust.

    Example: rllib-tools evaluate runs/my_run/best -n 50 --vary wind=0,5,10
    """
    from rllib_tools.evaluation.checkpoints.finding import find_checkpoint
    from rllib_tools.evaluation.checkpoints.variations import variations
    from rllib_tools.output.user_files import check_output
    from rllib_tools.support import imports
    from rllib_tools.support.log import WarnOnce
    from rllib_tools.training.quiet import hush

    if output is not None:
        check_output(output, is_folder=True)
    given = shared.json_object(env_config) or {}
    planned = variations(list(map(find_checkpoint, checkpoints)), label or (), vary or ())
    hush()
    imports.search_also(os.getcwd())

    from rllib_tools.analysis.query.picking import Query
    from rllib_tools.analysis.tables import listing
    from rllib_tools.evaluation.checkpoints.checkpoint import Checkpoint
    from rllib_tools.evaluation.checkpoints.scoring import Job, output_folder, play_checkpoint
    from rllib_tools.evaluation.options import EvaluationOptions

    options = EvaluationOptions(
        seed=seed,
        max_steps=max_steps,
        fields=fields or None,
        output_dir=output,
        fresh_envs=fresh_envs,
        policy_outputs=True,
    )
    folder, num_missing, warn = output_folder(options), 0, WarnOnce()
    for each in planned:
        job = Job(
            episodes=episodes,
            explore=explore,
            env=env,
            env_config={**given, **each.env_config},
            label=each.label,
            num_env_runners=runners,
            options=options,
        )
        checkpoint = Checkpoint(each.checkpoint)
        for key in sorted(each.env_config.keys() - checkpoint.env_config.keys() - given.keys()):
            warn(
                f"{checkpoint.folder} {key}",
                f"The checkpoint's env_config has no key {key!r}. If the rows are all alike, the "
                "env may ignore it.",
            )
        with shared.progress(f"Playing {each.label}", episodes) as played:
            num_missing += play_checkpoint(checkpoint, job, folder, played).num_missing

    written = shared.open_episodes(folder.uri, Query())
    rows = listing.evaluation_rows(written, written.pick(Query()))
    print(listing.describe_evaluations(rows, 0))
    print(
        listing.next_steps(
            shlex.quote(output or os.path.relpath(folder.path)), rows, options.keeps_env
        )
    )
    raise typer.Exit(1 if num_missing else 0)
