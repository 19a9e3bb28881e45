"""Scores checkpoints and baselines under each condition, and words the table of `evaluate`."""

import contextlib
import dataclasses
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from rllib_tools.analysis.query.picking import Episodes, Query
from rllib_tools.analysis.query.players import silent_agent_notes
from rllib_tools.analysis.replay import env_keys
from rllib_tools.analysis.replay.envs import Recipe
from rllib_tools.analysis.tables.listing import describe_evaluations, evaluation_rows, next_steps
from rllib_tools.capture.env_pickle import recipe_of
from rllib_tools.evaluation.checkpoints import starting
from rllib_tools.evaluation.checkpoints.checkpoint import Checkpoint, given_env, load_checkpoint
from rllib_tools.evaluation.checkpoints.playing import (
    FinishedJob,
    Job,
    output_folder,
    play_checkpoint,
)
from rllib_tools.evaluation.checkpoints.remarks import Remark, remarks_on
from rllib_tools.evaluation.checkpoints.stand_in import stand_in
from rllib_tools.evaluation.checkpoints.variations import Plan
from rllib_tools.output.folder import Folder
from rllib_tools.support import env_config, envs
from rllib_tools.support.arguments import listing
from rllib_tools.support.paths import describe
from rllib_tools.support.policies import Baseline

# Takes what is being done and the number of episodes, and yields a function for those done.
ShowProgress = Callable[[str, int], contextlib.AbstractContextManager[Callable[[int], None]]]
_NOT_BOOLS = ("no", "yes", "off", "on", "n", "y", "f", "t")


@dataclass
class Table:
    folder: Folder
    checkpoints: list[Checkpoint]
    rows: dict[str, FinishedJob] = field(default_factory=dict)  # by label, in the order played
    remarks: list[tuple[str, Remark]] = field(default_factory=list)  # each with its row's label
    env_notes: list[str] = field(default_factory=list)  # of those on another env than the first

    def describe(self, written: Episodes, query: Query) -> str:
        """The table and the remarks, as `evaluate` prints them."""
        path, job = shlex.quote(describe(written.path)), next(iter(self.rows.values())).job
        try:
            entries = written.pick(query)
            rows = evaluation_rows(written, entries)
        except ValueError as error:  # a metric can prove wrong only now
            raise ValueError(
                f"{error} The episodes are kept. See: rllib-tools ls {path}"
            ) from error
        lines = [describe_evaluations(rows, 0)]
        if any(row.job.baseline is None for row in self.rows.values()):
            lines.append("Actions were sampled." if job.explore else "Actions were greedy.")
        lines += [f"{name}: {remark.text}" for name, remark in self.remarks]
        lines += [*self.env_notes, *written.step_doubts(entries)]
        lines += silent_agent_notes(entries, entries)
        rows.sort(key=lambda row: row["trial"] in self.rows)  # the folder may hold others too
        last = self.rows.get(rows[-1]["trial"])
        has_outputs = last is not None and last.job.baseline is None and job.options.policy_outputs
        side = query.player.options if query.player else []
        return "\n".join([*lines, next_steps(path, rows, side, self._to_replay(job), has_outputs)])

    def _to_replay(self, job: Job) -> list[str] | None:
        if job.options.keeps_env or (self.checkpoints[0].path and not job.env_config):
            return ["--trust"]
        return ["--env", job.env] if isinstance(job.env, str) and not job.env_config else None


def play_all(plan: Plan, shared: Job, show: ShowProgress) -> Table:
    """Plays each variation of each player. `shared` has the settings that all have.

    Baselines play on the first checkpoint's env. They come first, and so are side A of `compare`.
    """
    # All are loaded first, so that a bad one does not show only after the others have played.
    checkpoints = list(map(load_checkpoint, plan.checkpoints.values())) or [_env_alone(shared)]
    if not plan.checkpoints and any(b.agent or b.module for b in plan.baselines.values()):
        raise ValueError("With --agent or --module, give a checkpoint to play the other agents.")
    for checkpoint in checkpoints:
        _check_values(checkpoint, plan, shared)
    *_, last_values = plan.conditions.values()
    _check_given_keys(checkpoints, dataclasses.replace(shared, varied=last_values))
    players: list[tuple[str, Checkpoint, Baseline | None]] = [
        (name, checkpoints[0], baseline) for name, baseline in plan.baselines.items()
    ]
    if plan.plays_checkpoints:
        players += [(n, each, None) for n, each in zip(plan.checkpoints, checkpoints, strict=False)]
    table, first_rows = Table(output_folder(shared.options), checkpoints), []
    for name, checkpoint, baseline in players:
        rows: dict[str, FinishedJob] = {}
        for condition, values in plan.conditions.items():
            job = dataclasses.replace(
                shared, varied=values, name=name, condition=condition, baseline=baseline
            )
            rows |= _play_job(checkpoint, job, table.folder, show)
        table.rows |= rows
        table.remarks += _remarks(checkpoint, rows)
        first_rows.append(next(iter(rows.values())))
    table.env_notes += _env_notes(first_rows)
    return table


def _env_alone(job: Job) -> Checkpoint:
    if job.env is None:
        raise ValueError("Give a checkpoint on whose env the policy is to play, or --env.")
    env = given_env(job.env)
    creator = env if isinstance(env, str) else env.creator
    found = stand_in(envs.name_of(env), Recipe(creator, dict(job.env_config or {})))
    found.training_config.env_config = {}  # so that a key which the env does not read is refused
    return found


def _check_given_keys(checkpoints: Sequence[Checkpoint], job: Job) -> None:
    """Raises ValueError for a key of `--env-config` or `--vary` that no checkpoint's env reads.

    `--env-config` may set any key that a checkpoint has, so that all get one config.
    """
    own = [checkpoint.evaluation_config().env_config for checkpoint in checkpoints]
    new = env_config.new_paths(job.env_config or {}, own)
    if not new and not job.varied:
        return
    configs = map(job.config_for, checkpoints)
    recipes = (Recipe(**recipe_of(config, dict(config.env_config))) for config in configs)
    env_keys.refuse_unread(recipes, [*new, *job.varied])


def _play_job(
    checkpoint: Checkpoint, job: Job, folder: Folder, show: ShowProgress
) -> dict[str, FinishedJob]:
    """Plays a job. It gives several rows if its starts were recorded on several envs."""
    rows = {}
    for each in starting.jobs_for(checkpoint, job):
        with show(f"Playing {each.label}", each.episodes) as progress:
            row = play_checkpoint(checkpoint, each, folder, progress)
        rows[each.label] = dataclasses.replace(row, other_courses=starting.other_courses(row))
    all_differ = all(len(row.other_starts) == len(row.score.episodes) for row in rows.values())
    if all_differ and not job.names_env:
        raise ValueError(
            "No start is usable: each gave another first observation than its record has, so it "
            "is another start. The env's code may differ, or it may draw on more than its seed."
        )
    return rows


def _remarks(checkpoint: Checkpoint, rows: dict[str, FinishedJob]) -> list[tuple[str, Remark]]:
    """The remarks on one checkpoint. Its score is judged on the env nearest to training's."""
    training = checkpoint.training_config
    nearest = min(rows, key=lambda label: len(rows[label].score.env_changes(training)))
    starts = rows[nearest].job.starts
    if starts is None or not starts.entries:
        found = [] if rows[nearest].job.baseline else remarks_on(checkpoint, rows[nearest].score)
        return [(nearest, remark) for remark in found]
    # Starts that were kept for being hard are no sample to set beside training's return.
    return [
        (label, Remark(note, is_warning=True))
        for label, finished in rows.items()
        for note in starting.start_notes(finished)
    ]


def _env_notes(rows: Sequence[FinishedJob]) -> Iterator[str]:
    first, *others = rows
    for row in others:
        pair = f"{row.job.label} and {first.job.label} were not played on one env"
        changes = row.score.env_changes(first.score.config)
        if envs.name_of(row.score.config.env) != envs.name_of(first.score.config.env):
            yield f"{pair}. To compare them, give --env."
        elif changes:
            keys = listing(changes, 5)
            yield f"{pair}: the configs differ in {keys}. To compare them, give --env-config."


def _check_values(checkpoint: Checkpoint, plan: Plan, shared: Job) -> None:
    known = env_config.merged(checkpoint.evaluation_config().env_config, shared.env_config or {})
    before = dict(env_config.leaves(known))
    for path in next(iter(plan.conditions.values())):
        for value in (values[path] for values in plan.conditions.values()):
            if isinstance(before.get(path), bool) and str(value).lower() in _NOT_BOOLS:
                raise ValueError(
                    f"{path} is true or false, and the text {value!r} would count as true. Write "
                    f"--vary {path}=false,true."
                )
