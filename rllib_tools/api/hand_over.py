"""`hand_over`, which finds the step at which an episode was lost."""

import os
from typing import Any

from rllib_tools.api.picking import open_episodes, query_of
from rllib_tools.evaluation.checkpoints.finding import find_checkpoint
from rllib_tools.evaluation.checkpoints.handover.result import Handover
from rllib_tools.support import envs
from rllib_tools.support.paths import PathLike, Readable, Trainer, TuneResult, TuneResults
from rllib_tools.support.policies import Baseline, is_policy_name


def hand_over(
    path: Readable,
    *,
    to: Any,
    env: str | envs.Creator | None = None,
    env_config: dict[str, Any] | None = None,
    trust: bool = False,
    output: "PathLike | None" = None,
    **pick: Any,
) -> Handover:
    """Finds the step at which an episode was lost, as `rllib-tools handover` does.

    It replays the episode up to each of many steps, and lets another policy play the rest.

    A checkpoint is a pickle, so this runs code from it. The result prints as the command does, and
    `to_dict()` gives its JSON. Its `last_good_step` is None if no single step decides.

    Args:
        path: An episode file, a run or an experiment.
        to: The policy that takes over: a checkpoint, a trial's folder (for its latest
            checkpoint), best/, or any policy that `evaluate_policy` takes.
        env: The episode's env, if the checkpoint has another.
        env_config: Overrides for the checkpoint's `env_config`.
        trust: For a policy that is no checkpoint, builds the run's own env, which loads a pickle.
        output: A new folder for the branches. By default one in `handovers/`.
        **pick: The options that pick one episode, as in `trial="new", seed=3`. `metric` or `cost`
            measures the outcome, and `agent` or `module` selects whose return counts.
    """
    query = query_of(pick)
    is_named = is_policy_name(to) and not os.path.exists(to)
    is_path = isinstance(to, str | os.PathLike | TuneResult | TuneResults | Trainer)
    policy = find_checkpoint(to) if is_path and not is_named else Baseline.of(to)
    episodes = open_episodes(path, query)
    entry, _ = episodes.pick_one(query)
    # Only now are Ray and torch loaded, so that a mistake above shows at once.
    from rllib_tools.evaluation.checkpoints.handover import handing_over
    from rllib_tools.evaluation.policy.generators import Generators

    names_metric = pick.get("metric") is not None or pick.get("cost") is not None
    request = handing_over.Request(
        episodes=episodes,
        entry=entry,
        to=policy,
        metric=query.metric if names_metric else None,
        env=env,
        env_config=env_config,
        trust=trust,
        output=output,
    )
    with Generators().in_use():
        return handing_over.hand_over(request)
