"""`evaluate_checkpoint` and `evaluate_policy`, which play and record episodes."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ray.rllib.offline import OutputWriter

from rllib_tools.analysis import text
from rllib_tools.analysis.query.picking import Episodes, Query
from rllib_tools.analysis.statistics import Estimate, Interval
from rllib_tools.api.picking import open_episodes, query_of
from rllib_tools.episodes.episode import Episode
from rllib_tools.episodes.infos import team_success
from rllib_tools.evaluation import metrics
from rllib_tools.evaluation.checkpoints.finding import find_checkpoint
from rllib_tools.evaluation.checkpoints.playing import NUM_EPISODES, Job
from rllib_tools.evaluation.checkpoints.recorded_starts import choose_starts
from rllib_tools.evaluation.checkpoints.requirement import Requirement, check_recorded, judge
from rllib_tools.evaluation.checkpoints.scoring import Table, play_all
from rllib_tools.evaluation.checkpoints.variations import Plan
from rllib_tools.evaluation.options import EvaluationOptions
from rllib_tools.evaluation.policy.generators import Generators
from rllib_tools.support import imports
from rllib_tools.support.log import logger
from rllib_tools.support.paths import PathLike, Place, Readable
from rllib_tools.support.policies import Baseline


@dataclass(frozen=True, kw_only=True, repr=False)
class CheckpointEvaluation:
    """The result of `evaluate_checkpoint` and of `evaluate_policy`.

    It prints as `rllib-tools evaluate` does. `compare`, `read_episodes` and the other functions
    take it in place of a path.

    Attributes:
        path: The episode file. It is None if no file was written, and the output folder if
            `starts` holds episodes from several env configs.
        episode_return_mean: The mean return, of the `agent` or `module` if one was named.
            Episodes that sub-envs duplicated count once.
        episode_return_interval: Its 95% interval, or None if the returns do not vary.
        success_mean: The share of episodes that succeeded, or None if the env does not say.
        success_interval: Its 95% interval.
        num_missing: The number of episodes that could not be played. They are not in the mean.
        training_return: The mean return that training reported at this checkpoint, if known.
        num_other_starts: With `starts`, the number of episodes whose first observation differs from
            the recorded one, or in which the env responded differently to the recorded actions.
        requirement: With `require`, whether it was met and which episodes failed.
    """

    path: str | None
    episode_return_mean: float
    episode_return_interval: Interval
    success_mean: float | None
    success_interval: Interval
    num_missing: int
    training_return: float | None
    num_other_starts: int
    requirement: Requirement | None
    _table: str

    def __repr__(self) -> str:
        return self._table + (f"\n\n{self.requirement}" if self.requirement else "")

    def __fspath__(self) -> str:
        if self.path is None:
            raise ValueError("This evaluation wrote no episodes. Leave out write_episodes=0.")
        return self.path


def evaluate_checkpoint(
    checkpoint: Readable,
    episodes: int | None = None,
    *,
    seed: int | Literal["fresh"] | None = 1_000_000,
    seeds: Iterable[int] | str | None = None,
    starts: "Readable | None" = None,
    require: str | None = None,
    explore: bool = False,
    env: str | Callable[..., object] | None = None,
    env_config: Mapping[str, object] | None = None,
    label: str | None = None,
    num_env_runners: int = 0,
    num_envs: int | None = None,
    output_dir: "PathLike | None" = None,
    max_steps: int = 100_000,
    fields: Sequence[str] | None = None,
    write_episodes: int | None = None,
    compression: Literal["gzip", "zstd"] | None = None,
    writer: Callable[[str], OutputWriter] | None = None,
    fresh_envs: bool = False,
    policy_outputs: bool = True,
) -> CheckpointEvaluation:
    """Plays a checkpoint as `RecordEvaluation` would, and records the episodes.

    A checkpoint is a pickle, so loading it runs code. Arguments that are not listed here mean the
    same as in `RecordEvaluation`.

    Args:
        checkpoint: The path or URI of a checkpoint, of best/, or of a trial's folder. For a trial,
            the latest checkpoint is played.
        episodes: How many to play. By default 100.
        seeds: The seeds to play, in place of `episodes` and `seed`.
        starts: A file or folder of episodes to take the starts from, in place of seeds.
        require: A condition, as for `--where`, that every episode must meet.
        explore: Samples actions, from a generator that `seed` starts. Otherwise they are greedy.
        env: Replaces the checkpoint's env: a Gymnasium id, a class, a factory or `module:name`.
        env_config: Overrides for the checkpoint's `env_config`. Nested dicts are merged.
        label: The name that tables show. By default the name of the checkpoint's folder.
        num_env_runners: Plays on this many runners on Ray. With 0, no Ray starts.
        num_envs: How many envs a runner steps at once. By default as many as in the run.
        output_dir: By default a new folder in `evaluations/`.
    """
    given = dict(locals())
    found = find_checkpoint(given.pop("checkpoint"))
    name = found.given.name if label is None else label
    return _evaluate(Plan({name: found}, {"": {}}), name, Query(), given)


def evaluate_policy(
    policy: Any,
    env: str | Callable[..., object] | None = None,
    episodes: int | None = None,
    *,
    checkpoint: "Readable | None" = None,
    agent: object = None,
    module: str | None = None,
    seed: int | Literal["fresh"] | None = 1_000_000,
    seeds: Iterable[int] | str | None = None,
    starts: "Readable | None" = None,
    require: str | None = None,
    env_config: Mapping[str, object] | None = None,
    label: str | None = None,
    num_env_runners: int = 0,
    output_dir: "PathLike | None" = None,
    max_steps: int = 100_000,
    fields: Sequence[str] | None = None,
    write_episodes: int | None = None,
    compression: Literal["gzip", "zstd"] | None = None,
    writer: Callable[[str], OutputWriter] | None = None,
    fresh_envs: bool = False,
) -> CheckpointEvaluation:
    """Plays a policy that is no checkpoint, on the seeds that `evaluate_checkpoint` plays.

    Arguments that are not listed here mean the same as there.

    Args:
        policy: "random", "constant:ACTION", a function from an observation to an action, or a class
            or object with `reset()` and `act(observation)`. Those may be given as `module:name`.
            With several agents, observations and actions are dicts by agent.
        env: A Gymnasium id, a class, a factory or `module:name`. By default the checkpoint's.
        episodes: How many to play. By default 100.
        checkpoint: Gives the env, and plays the agents that the policy does not.
        agent: The one agent that the policy plays.
        module: The checkpoint's module whose agents the policy plays.
        label: The name that tables show. By default the policy's.
    """
    given = dict(locals())
    imports.search_also(os.getcwd())
    baseline = Baseline.of(policy, agent, module)
    name = baseline.label if label is None else label
    others = {} if checkpoint is None else {"": find_checkpoint(checkpoint)}
    plan = Plan(others, {"": {}}, {name: baseline}, plays_checkpoints=False)
    return _evaluate(plan, name, query_of({"agent": agent, "module": module}), given)


def _evaluate(plan: Plan, name: str, query: Query, given: dict[str, Any]) -> CheckpointEvaluation:
    """`given` has the arguments of either function, by name."""
    known = {each.name for each in dataclasses.fields(EvaluationOptions)}
    episodes, require = given["episodes"], given["require"]
    job = Job(
        starts=choose_starts(given["seeds"], given["starts"], names_a_number=episodes is not None),
        episodes=NUM_EPISODES if episodes is None else episodes,
        explore=given.get("explore", False),
        env=given["env"],
        env_config=given["env_config"],
        name=name,
        num_env_runners=given["num_env_runners"],
        num_envs=given.get("num_envs"),
        options=EvaluationOptions(**{key: given[key] for key in known & given.keys()}),
    )
    if require is not None:
        check_recorded(require, job)
    # The caller's own random numbers go on as if nothing had been played.
    with Generators().in_use():
        table = play_all(plan, job, lambda *_: contextlib.nullcontext(lambda done: None))
    for label, remark in table.remarks:
        if remark.is_warning:
            logger.warning("%s scored %.4g. %s", label, table.rows[label].score.mean, remark.text)
    return _result(table, job, query, require)


def _result(table: Table, job: Job, query: Query, require: str | None) -> CheckpointEvaluation:
    rows = list(table.rows.values())
    baseline = rows[0].job.baseline
    played = [episode for row in rows for episode in metrics.distinct(row.score.episodes)]
    returns, success = Estimate.of(_returns(played, baseline)), _success(played)
    path = rows[0].path if len(rows) == 1 else str(table.folder)
    if path is not None and job.options.writer is None and job.options.write_episodes is None:
        # `path` lacks the options of an object store's URI, such as its endpoint.
        written = (
            table.folder / "episodes" / os.path.basename(path) if not rows[1:] else table.folder
        )
        shown = table.describe(open_episodes(Place(written.filesystem, written.path), query), query)
    else:  # the table would be of the written episodes alone
        interval = text.interval_cell(returns.interval, returns.all_equal, percent=False)
        shown = f"{job.name}: {len(played)} episodes, return {text.cell(returns.mean)} {interval}"
    judged = None
    if require is not None:
        judged = judge(require, rows, Episodes(table.folder.uri, player=query.player))
    return CheckpointEvaluation(
        path=path,
        episode_return_mean=returns.mean,
        episode_return_interval=returns.interval,
        success_mean=None if success is None else success.mean,
        success_interval=None if success is None else success.interval,
        num_missing=sum(row.num_missing for row in rows),
        training_return=None if baseline else table.checkpoints[0].training_return,
        num_other_starts=sum(row.num_other_starts for row in rows),
        requirement=judged,
        _table=shown,
    )


def _returns(played: list[Episode], baseline: Baseline | None) -> list[float]:
    if baseline is None or not (baseline.agent or baseline.module):
        return [episode.episode_return for episode in played]
    sides = (
        [own["return"] for a, own in (e.agents or {}).items() if baseline.plays(a, own["module"])]
        for e in played
    )
    return [sum(own) for own in sides if own]


def _success(played: list[Episode]) -> Estimate | None:
    """Where any episode reports success, one that does not has failed."""
    if all(episode.success is None for episode in played):
        return None
    reporting = {agent for episode in played for agent in episode.agent_success or ()}
    values = [
        team_success(e.agent_success, e.agents or (), reporting) if e.agent_success else e.success
        for e in played
    ]
    known = [value or 0.0 for value in values]
    return Estimate.of(known, is_share=set(known) <= {0, 1})
