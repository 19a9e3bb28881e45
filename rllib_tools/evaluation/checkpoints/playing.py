"""Plays one evaluation of a loaded checkpoint, and writes it down."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from rllib_tools.capture import messages
from rllib_tools.capture.listener import Assignment
from rllib_tools.episodes.episode import Episode
from rllib_tools.evaluation.checkpoints import runners, verifying
from rllib_tools.evaluation.checkpoints.checkpoint import Checkpoint
from rllib_tools.evaluation.checkpoints.recorded_starts import Starts
from rllib_tools.evaluation.checkpoints.remarks import Score
from rllib_tools.evaluation.options import EvaluationOptions
from rllib_tools.evaluation.pools.batch import EvaluationSpec
from rllib_tools.evaluation.pools.playing import PlayedEvaluation, play_evaluation, why_cut
from rllib_tools.evaluation.saving import EvaluationWrite
from rllib_tools.output.episode_files import env_write
from rllib_tools.output.folder import Folder
from rllib_tools.output.user_files import new_folder_in
from rllib_tools.output.write import Tally
from rllib_tools.runtime.run import StoredFile
from rllib_tools.support import arguments, env_config, envs
from rllib_tools.support.log import WarnOnce, logger
from rllib_tools.support.policies import RANDOM, Baseline

NUM_EPISODES = 100


@dataclass(frozen=True, kw_only=True)
class Job:
    """One evaluation of a checkpoint. `evaluate_checkpoint` says what most fields mean."""

    episodes: int  # `starting.jobs_for` sets it to the number of `starts`, if there are any
    explore: bool
    env: str | envs.Creator | None
    env_config: Mapping[str, object] | None
    varied: Mapping[str, object] = field(default_factory=dict)  # the values of `--vary`, by path
    starts: Starts | None = None  # in place of the usual seeds
    name: str = ""  # the checkpoint's part of the label
    condition: str = ""  # the other part: `varied` as text
    # The `--vary` values of the recorded starts, which are in `env_config` already.
    recorded_values: Mapping[str, object] = field(default_factory=dict)
    num_env_runners: int
    num_envs: int | None
    options: EvaluationOptions
    baseline: Baseline | None = None  # it plays on the checkpoint's env, in the modules' place

    def __post_init__(self) -> None:
        arguments.whole_number("episodes", self.episodes)
        arguments.whole_number("num_env_runners", self.num_env_runners, least=0)
        if self.num_envs is not None:
            arguments.whole_number("num_envs", self.num_envs)
        arguments.whole_number("max_steps", self.options.max_steps)
        arguments.flag("explore", self.explore)
        if not isinstance(self.name, str) or not isinstance(self.env_config, Mapping | None):
            raise TypeError("label must be text, and env_config a dict.")

    @property
    def label(self) -> str:
        return f"{self.name} {self.condition}".strip()

    @property
    def names_env(self) -> bool:
        """Whether the user has said which env or config is to be played."""
        return self.env is not None or self.env_config is not None or bool(self.varied)

    def config_for(self, checkpoint: Checkpoint) -> AlgorithmConfig:
        config = checkpoint.config_to_play(self.env)
        config.env_config = env_config.merged(config.env_config, self.env_config or {})
        for path, value in self.varied.items():
            config.env_config = env_config.with_value(config.env_config, path, value)
        config.evaluation(evaluation_duration=self.episodes, evaluation_duration_unit="episodes")
        config.env_runners(explore=self.explore)
        if self.starts and any(start.rng_state for start in self.starts.each):
            runners.keep_envs_in_process(config)
        # Each runner seeds its generators with this, and its index.
        seed = self.options.seed
        config.debugging(seed=seed % 2**30 if isinstance(seed, int) else None)
        return config

    def assignments(self) -> list[Assignment] | None:
        if self.starts is None:
            return None
        max_steps = int(self.options.max_steps)
        return [start.assignment(index, max_steps) for index, start in enumerate(self.starts.each)]


@dataclass(frozen=True)
class FinishedJob:
    job: Job
    score: Score
    path: str | None  # the episode file, if one was written
    num_missing: int
    evaluation_id: str
    other_starts: list[Episode]  # their first observation differs from the recorded one
    other_infos: list[Episode]  # only their reset's info differs
    # These began as recorded, and the env then responded differently to the recorded actions.
    other_courses: list[Episode] = field(default_factory=list)

    @property
    def num_other_starts(self) -> int:
        return len(self.other_starts) + len(self.other_courses)


def output_folder(options: EvaluationOptions) -> Folder:
    return Folder.at(options.output_dir or new_folder_in("evaluations"), shared=True)


def play_checkpoint(
    checkpoint: Checkpoint, job: Job, folder: Folder, progress: Callable[[int], None] | None = None
) -> FinishedJob:
    """Plays a job, and writes it into a folder. `progress` gets the number of episodes so far."""
    config, warn = job.config_for(checkpoint), WarnOnce()
    spec = dataclasses.replace(EvaluationSpec.of(job.options), baseline=job.baseline)
    # A policy that is an object has one state, and so plays one episode at a time.
    num_envs = 1 if job.baseline else job.num_envs
    receive = functools.partial(messages.log_if_warnings, warn=warn)
    with runners.open_pool(
        checkpoint, config, spec, num_runners=job.num_env_runners, num_envs=num_envs
    ) as (pool, unstored):
        if spec.write_below:
            folder.check_writable()
        played = play_evaluation(pool, config, job.options, receive, progress, job.assignments())
    with contextlib.closing(played.spool):
        if not played.episodes:
            raise ValueError(f"No episode could be played: {played.problem}")
        verifying.check_who_played(checkpoint, played.episodes, unstored)
        if job.baseline is not None:
            _check_side(job.baseline, played.episodes)
        starts = job.starts.each if job.starts else ()
        if starts and any(each.seed != starts[each.index or 0].seed for each in played.episodes):
            raise ValueError(
                "The env is natively vectorised, so its episodes cannot each be given a start. "
                "Name one that is not, with --env."
            )
        played.warn(warn, why_cut(job.options.max_steps))
        if played.num_missing:
            logger.error("%d episodes could not be played: %s", played.num_missing, played.problem)
        path = _write(played, checkpoint, job, spec, folder)
    return FinishedJob(
        job=job,
        score=Score(played.episodes, config),
        path=path,
        num_missing=played.num_missing,
        evaluation_id=spec.evaluation_id,
        other_starts=played.differing_in["observation"],
        other_infos=played.differing_in["info"],
    )


def _check_side(baseline: Baseline, episodes: list[Episode]) -> None:
    """Refuses a side that never acted, since the checkpoint's score would go by another name."""
    agents = {agent: own["module"] for e in episodes for agent, own in (e.agents or {}).items()}
    side = baseline.agent or baseline.module
    if side is not None and not any(baseline.plays(*pair) for pair in agents.items()):
        known = [str(each) for each in (agents if baseline.agent else agents.values())]
        fix = arguments.suggestion(side, known) if known else "The env has only one agent."
        raise ValueError(f"{side!r} played in no episode. {fix}")


def stamp_of_player(checkpoint: Checkpoint, baseline: Baseline | None) -> dict[str, object]:
    """The fields of an episode that say who played. A baseline has had no training."""
    if baseline is None:
        return {"checkpoint": checkpoint.path, "iteration": checkpoint.iteration}
    untrained = {"iteration": 0, "env_steps_trained": 0, "explore": baseline.given == RANDOM}
    return {"checkpoint": checkpoint.path, "baseline": baseline.name, **untrained}


def _write(
    played: PlayedEvaluation, checkpoint: Checkpoint, job: Job, spec: EvaluationSpec, folder: Folder
) -> str | None:
    stamp, stored = checkpoint.new_stamp(), StoredFile()
    summaries = played.summaries_to_write(
        stamp,
        evaluation_id=spec.evaluation_id,
        **stamp_of_player(checkpoint, job.baseline),
        label=job.label,
        condition=job.condition,
        varied={**job.recorded_values, **job.varied} or None,
    )
    played.report_lost(spec.write_below)
    if summaries:
        write = EvaluationWrite(
            summaries, played.spool, folder / "episodes", job.options, stored, Tally()
        )
        write.perform(lambda: None)
    for digest, pickled in played.envs.items():
        env_write(folder, stamp.run_id, digest, pickled, Tally()).perform(lambda: None)
    return stored.path
