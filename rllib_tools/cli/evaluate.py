import os
from typing import Annotated

import typer

from rllib_tools.cli import shared


def evaluate(
    checkpoints: Annotated[
        list[str] | None,
        shared.argument(help="Checkpoints, trials' folders or best/; local or URIs."),
    ] = None,
    policy: Annotated[
        list[str] | None,
        shared.option(help="Also play random, constant:ACTION or module:name. Can be repeated."),
    ] = None,
    agent: Annotated[
        str | None, shared.option(help="The agent that --policy plays, and whose return counts.")
    ] = None,
    module: Annotated[str | None, shared.option(help="The same, for a module's agents.")] = None,
    episodes: Annotated[
        int | None, typer.Option("--episodes", "-n", min=1, help="For each. By default 100.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Episode i starts from seed + i.")] = 1_000_000,
    seeds: Annotated[str | None, shared.option(help="Play these seeds: 3,17,40-49.")] = None,
    starts: Annotated[
        str | None, shared.option(help="Play the starts of the episodes in this file or folder.")
    ] = None,
    require: Annotated[
        str | None, shared.option(help="Exit with 1 unless each episode meets this condition.")
    ] = None,
    explore: Annotated[bool, typer.Option("--explore", help="Sample the actions.")] = False,
    env: shared.Env = None,
    env_config: shared.EnvConfig = None,
    vary: Annotated[
        list[str] | None, shared.option(help="Values of the env's config to try: wind=0,5,10.")
    ] = None,
    label: Annotated[list[str] | None, shared.option(help="A name for each checkpoint.")] = None,
    metric: shared.Metric = None,
    cost: shared.Cost = None,
    runners: Annotated[int, typer.Option(min=0, help="Play on this many runners on Ray.")] = 0,
    envs: Annotated[
        int | None, typer.Option(min=1, help="How many envs a runner steps at once.")
    ] = None,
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
    """Play checkpoints and other policies on the same seeds, and record the episodes.

    A checkpoint is a pickle, and loading it runs code. Give only those that you trust.

    Example: rllib-tools evaluate runs/my_run/best -n 50 --vary wind=0,5,10
    """
    from rllib_tools.analysis.query.where import syntax
    from rllib_tools.api.picking import open_episodes, query_of
    from rllib_tools.evaluation.checkpoints import variations
    from rllib_tools.evaluation.checkpoints.finding import find_checkpoint
    from rllib_tools.evaluation.checkpoints.recorded_starts import choose_starts
    from rllib_tools.output.user_files import check_output
    from rllib_tools.support import imports
    from rllib_tools.support.policies import Baseline
    from rllib_tools.support.quiet import hush

    if output is not None:
        check_output(output, is_folder=True)
    query = query_of({"metric": metric, "cost": cost, "agent": agent, "module": module})
    if require is not None:
        syntax.parse(require)  # so that a mistake shows before anything is played
    chosen = choose_starts(seeds, starts, names_a_number=episodes is not None)
    given = shared.json_object(env_config)
    if not checkpoints and not policy:
        raise ValueError("Give a checkpoint, or a policy and an env: --policy random --env ENV.")
    found = list(map(find_checkpoint, checkpoints or ()))
    hush()
    imports.search_also(os.getcwd())
    baselines = [Baseline.of(each, agent, module) for each in policy or ()]
    plan = variations.plan(found, baselines, label or (), vary or ())

    from rllib_tools.evaluation.checkpoints import requirement
    from rllib_tools.evaluation.checkpoints.playing import NUM_EPISODES, Job
    from rllib_tools.evaluation.checkpoints.scoring import play_all
    from rllib_tools.evaluation.options import EvaluationOptions

    options = EvaluationOptions(
        seed=seed,
        max_steps=max_steps,
        fields=fields or None,
        output_dir=output,
        fresh_envs=fresh_envs,
        policy_outputs=True,
    )
    job = Job(
        episodes=episodes or NUM_EPISODES,
        starts=chosen,
        explore=explore,
        env=env,
        env_config=given,
        num_env_runners=runners,
        num_envs=envs,
        options=options,
    )
    if require is not None:
        requirement.check_recorded(require, job)
    table = play_all(plan, job, shared.progress)

    written = open_episodes(output or os.path.relpath(table.folder.path), query)
    print(table.describe(written, query))
    if require is not None:
        judged = requirement.judge(require, list(table.rows.values()), written)
        print(f"\n{judged}")
        raise typer.Exit(judged.exit_status)
    raise typer.Exit(1 if any(row.num_missing for row in table.rows.values()) else 0)
