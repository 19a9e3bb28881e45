"""Hands one recorded episode over to a checkpoint at many steps, and says what that shows."""

import itertools
import math
import shlex
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import tree
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.env.env_context import EnvContext

from rllib_tools.analysis import text
from rllib_tools.analysis.query.metrics import Metric
from rllib_tools.analysis.query.picking import Episodes
from rllib_tools.analysis.query.players import Player, is_about_success, silent_agent_notes
from rllib_tools.analysis.replay import env_keys, playback, replaying
from rllib_tools.analysis.replay.envs import Options, Recipe, own_recipe
from rllib_tools.analysis.statistics import nan_as_lowest
from rllib_tools.capture.env_pickle import recipe_of
from rllib_tools.episodes.codec.fingerprint import env_digest
from rllib_tools.episodes.episode import Episode, without_scaled_observations
from rllib_tools.episodes.naming import segment
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.evaluation.checkpoints import recipes, runners, verifying
from rllib_tools.evaluation.checkpoints.checkpoint import Checkpoint, load_checkpoint
from rllib_tools.evaluation.checkpoints.finding import CheckpointPath
from rllib_tools.evaluation.checkpoints.handover import search
from rllib_tools.evaluation.checkpoints.handover.branches import BranchPlayer
from rllib_tools.evaluation.checkpoints.handover.folder import BranchFolder
from rllib_tools.evaluation.checkpoints.handover.result import Branch, Handover
from rllib_tools.evaluation.checkpoints.stand_in import stand_in
from rllib_tools.evaluation.options import MAX_STEPS, EvaluationOptions
from rllib_tools.evaluation.pools.batch import EvaluationSpec
from rllib_tools.output.answer_files import Answer, write_answer
from rllib_tools.output.folder import Folder
from rllib_tools.support import env_config, envs
from rllib_tools.support.log import logger
from rllib_tools.support.paths import PathLike
from rllib_tools.support.policies import Baseline
from rllib_tools.support.progress import ProgressLine

_ABOUT_HOW_MANY_PLAYS = 40
_ENV_FIX = "Give the episode's env with --env, and its config with --env-config."


@dataclass(frozen=True, kw_only=True)
class Request:
    """What to hand over, to whom, and how to judge it. `hand_over` says what most fields mean."""

    episodes: Episodes
    entry: Entry
    to: CheckpointPath | Baseline
    metric: Metric | None
    env: str | envs.Creator | None
    env_config: dict[str, Any] | None
    trust: bool
    output: "PathLike | None"


def hand_over(request: Request) -> Handover:
    episode = request.episodes.load_one(request.entry)
    last = playback.last_step(episode)
    obstacle = replaying.obstacle(episode) if last else "It has no step to take over."
    if obstacle:
        raise ValueError(f"Episode {episode.episode_id} cannot be handed over. {obstacle}")
    baseline = request.to if isinstance(request.to, Baseline) else None
    checkpoint, config = _setting(episode, request)
    recipe = Recipe(**recipe_of(config, dict(config.env_config)))
    own = checkpoint.evaluation_config().env_config, checkpoint.training_config.env_config
    if not recipe.is_of(episode):
        env_keys.refuse_unread([recipe], env_config.new_paths(request.env_config or {}, own))
    replayed = replaying.replay_one(
        request.episodes, request.entry, episode, recipe, _ENV_FIX, skip_infos=True
    )
    if not replayed.confirmed:
        whose = "this" if baseline else "the checkpoint's"
        raise ValueError(
            f"The episode does not replay on {whose} env, so there is no answer. "
            f"{replayed}. {replayed.advice}"
        )
    player = request.episodes.player
    folder = BranchFolder(request.output, episode, checkpoint, baseline, request.metric, player)

    options = EvaluationOptions(fresh_envs=True, policy_outputs=True, output_dir=folder.path)
    was_cut = episode.ending == "cut" and episode.incident is None
    max_steps = episode.length if was_cut else max(MAX_STEPS, last)
    actions: dict[int, object] = {}
    spec = replace(EvaluationSpec.of(options), baseline=baseline)
    built = runners.verified_runner(
        checkpoint, config, most_envs=last, num_envs=1 if baseline else None
    )
    with (
        built as (runner, policy, unstored),
        ProgressLine().counting("Playing branches", min(last, _ABOUT_HOW_MANY_PLAYS)) as count,
    ):
        branches = BranchPlayer(runner, policy, spec, episode, max_steps)
        folder.add_original()

        def play(steps: list[int]) -> search.Outcomes:
            for step, branch in branches.play(steps):
                verifying.check_who_played(checkpoint, [branch], unstored)
                _confirm(episode, branch, step)
                folder.add(step, branch)
                actions[step] = playback.action_at(branch, step)
                count(min(len(actions), last, _ABOUT_HOW_MANY_PLAYS))
            return _goodness(folder.branches(), folder.metric)

        drop = search.find_last_good_step(last, play)
    if folder.metric is not None and is_about_success(folder.metric.text):
        for note in silent_agent_notes([request.entry], request.episodes.stored):
            logger.warning("%s", note)
    digest = env_digest(envs.name_of(config.env), dict(config.env_config))
    is_another_env = episode.env_digest not in (None, digest)
    result = _result(request, episode, folder, drop, actions, is_another_env)
    metric = None if folder.metric is None else (folder.metric.text, folder.metric.lower_is_better)
    answer = Answer(result.sentences(), result.last_good_step, metric, player)
    write_answer(Folder.at(request.output or folder.path), answer)
    return result


def _setting(episode: Episode, request: Request) -> tuple[Checkpoint, AlgorithmConfig]:
    """What takes over, and the config with which it plays on the episode's env."""
    if isinstance(request.to, Baseline):
        checkpoint = _stand_in(episode, request)
        config = checkpoint.config_to_play(None)
        values = env_config.merged(config.env_config, request.env_config or {})
    else:
        checkpoint = load_checkpoint(request.to)
        config = checkpoint.config_to_play(request.env)
        if request.env is None and request.env_config is None:
            values = recipes.recorded_env_config(episode, checkpoint)
        else:
            likely = recipes.likely_env_config(episode, checkpoint, trust=False)
            values = env_config.merged(likely, request.env_config or {})
    # An env may go by the index of its runner.
    config.env_config = EnvContext(values, worker_index=episode.runner or 0)
    config.env_runners(explore=False).debugging(seed=0)
    runners.keep_envs_in_process(config)
    return checkpoint, config


def _stand_in(episode: Episode, request: Request) -> Checkpoint:
    """A baseline brings no env, so that is found as `replay` finds it."""
    options = Options(
        env=request.env,
        env_config=request.env_config,
        trust=request.trust,
        from_checkpoint=recipes.recipe_from_checkpoint,
    )
    recipe, _ = own_recipe(episode, request.entry.file, options)
    found = stand_in(str(episode.env_id), recipe.with_values(request.env_config), episode)
    found.training_config.env_config = recipe.env_config
    return found


def _confirm(episode: Episode, branch: Episode, step: int) -> None:
    """Raises ValueError unless a branch is the episode, up to the step at which it takes over."""
    recorded = itertools.islice(
        playback.recorded_steps(without_scaled_observations(episode)), step + 1
    )
    found = playback.compare(recorded, playback.recorded_steps(branch)).course
    if found is not None:
        raise ValueError(
            "The episode replays by itself, but not on the checkpoint's runner: it differs at "
            f"step {found.step}, in {found.field}: recorded {found.recorded}, replayed "
            f"{found.replayed}. "
            "The env may draw randomness from outside its seed, or a callback may change it."
        )


def _goodness(branches: list[Branch], metric: Metric | None) -> dict[int, float]:
    """The outcomes by step, with higher as better, and with none as the worst there is."""
    sign = metric.sign if metric else 1
    if all(math.isnan(each.outcome) and not each.incident for each in branches):
        raise ValueError(f"No branch has a value of {metric.text if metric else 'the metric'}.")
    return {each.step: nan_as_lowest(sign * each.outcome) for each in branches}


def _result(
    request: Request,
    episode: Episode,
    folder: BranchFolder,
    drop: search.Drop | None,
    checkpoints_actions: dict[int, object],
    is_another_env: bool,
) -> Handover:
    *branches, recorded = folder.branches()
    step = drop.before if drop else None
    shown = next(each for each in branches if each.step == (step or 0))
    ids = ["--id", recorded.episode_id[:8], "--id", shown.episode_id[:8]]
    player = request.episodes.player
    judging = request.metric.options if request.metric else []
    if player is not None:
        judging += player.options
    recorded_action = own_action = None
    if step is not None:
        actions = playback.action_at(episode, step), checkpoints_actions[step]
        recorded_action, own_action = (_describe(each, episode, player) for each in actions)
        if recorded_action == own_action:  # then it is another agent's action that differs
            recorded_action, own_action = map(_rounded, actions)
    return Handover(
        checkpoint=request.to.name if isinstance(request.to, Baseline) else request.to.given.name,
        metric=folder.metric,
        recorded=recorded,
        branches=tuple(branches),
        last_good_step=step,
        exceptions=drop.exceptions if drop else (),
        recorded_action=recorded_action,
        checkpoints_action=own_action,
        player=str(player) if player else None,
        is_multi_agent=episode.agents is not None,
        is_another_env=is_another_env,
        path=folder.path,
        commands=(
            shlex.join(["rllib-tools", "trace", folder.path, *ids]),
            shlex.join(["rllib-tools", "view", folder.path, *judging]),
        ),
    )


def _describe(action: Any, episode: Episode, player: Player | None) -> str:
    """An action in a few digits. Of several agents', only the player's, if it has one."""
    agents = episode.agents
    if agents is None or player is None:
        return _rounded(action)
    own = {}
    for agent, part in action.items():
        name = segment(agent) if player.kind == "agent" else agents.get(agent, {}).get("module")
        if player.name in (name, str(agent)):
            own[agent] = part
    return _rounded(own or action)


def _rounded(action: Any) -> str:
    plain = tree.map_structure(lambda leaf: np.asarray(leaf).tolist(), action)
    short = tree.map_structure(lambda n: float(f"{n:.3g}") if isinstance(n, float) else n, plain)
    return text.shortened(text.cell(repr(short)), 80)
