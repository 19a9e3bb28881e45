"""`--require`: a condition that each episode of an evaluation has to meet."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from rllib_tools.analysis import text
from rllib_tools.analysis.query.commands import command_for
from rllib_tools.analysis.query.copies import describe_copies
from rllib_tools.analysis.query.picking import Episodes
from rllib_tools.analysis.query.players import is_about_success, silent_agent_notes
from rllib_tools.analysis.query.where.condition import Condition
from rllib_tools.analysis.query.where.search import check_names, search, step_doubts
from rllib_tools.episodes.naming import FIELD_OF
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.evaluation.checkpoints.playing import FinishedJob, Job

_MAX_LISTED = 50


@dataclass(frozen=True)
class Failure:
    """An episode that does not meet a requirement, with the command that shows it."""

    label: str
    seed: int | None
    episode_id: str
    command: str

    def __str__(self) -> str:
        which = f"id {self.episode_id[:8]}" if self.seed is None else f"seed {self.seed}"
        return text.cell(f"{self.label}, {which}: {self.command}")


@dataclass(frozen=True, repr=False)
class Requirement:
    """Whether the episodes of an evaluation met a condition. Printing it gives the CLI's text.

    Attributes:
        failures: The episodes that did not meet the condition.
        num_missing: The number of episodes that could not be played. They count as not met.
        num_other_starts: The number that began differently than recorded, and so prove nothing.
        num_not_finite: The number with a NaN return, for which every comparison is false.
        has_unseen_name: Whether the condition names a series that no played episode has.
        doubts: Reasons why the condition may not cover all agents or all steps.
        num_copies: The number of episodes that were left out as duplicates.
    """

    condition: str
    num_played: int
    failures: tuple[Failure, ...]
    num_missing: int
    num_other_starts: int
    num_not_finite: int
    has_unseen_name: bool
    doubts: tuple[str, ...]
    num_copies: int

    @property
    def exit_status(self) -> int:
        """0 if it is met, 1 if it is not, and 2 if that cannot be told."""
        if self.failures or self.num_missing:
            return 1
        return 2 if self.num_other_starts or self.num_not_finite or self.doubts else 0

    @property
    def is_met(self) -> bool:
        """Whether each episode was played from its own start, and met the condition."""
        return self.exit_status == 0

    def __repr__(self) -> str:
        condition = f"`{text.cell(self.condition)}`"
        if self.failures:
            lines = [f"{len(self.failures)} of {self.num_played} episodes do not meet {condition}:"]
            lines += [f"  {failure}" for failure in self.failures[:_MAX_LISTED]]
        elif self.doubts:
            lines = [f"This cannot tell whether the episodes meet {condition}."]
        else:
            lines = [f"All {self.num_played} episodes that were played meet {condition}."]
        if len(self.failures) > _MAX_LISTED:
            lines.append(f"  To list all, give `ls --episodes` --where 'not ({self.condition})'.")
        if self.num_missing:
            lines.append(f"{self.num_missing} could not be played, so the requirement is not met.")
        if self.num_not_finite:
            lines.append(f"But {self.num_not_finite} have a return of NaN, so this cannot tell.")
        if self.num_other_starts and self.exit_status == 2:
            lines.append(
                f"But {self.num_other_starts} had another start, so this cannot tell whether the "
                "recorded starts meet it. To judge them as they are, give them as --seeds."
            )
        lines += map(text.cell, self.doubts)
        if self.has_unseen_name:
            lines.append("It names a series that only the recorded starts have, and none of these.")
        return "\n".join([*lines, *describe_copies(self.num_copies)])


def check_recorded(condition: str, job: Job) -> None:
    """Refuses a condition about steps that will not be written, which would be met by default."""
    options = job.options
    if options.writer is not None or options.write_episodes is not None:
        raise ValueError(
            "require judges the written episodes. Leave out writer and write_episodes."
        )
    for name in Condition(condition).names:
        field = FIELD_OF.get(name.text.split("/")[0]) if name.is_series else None
        if field == "policy" and not options.policy_outputs:
            raise ValueError(f"require needs {name.text}. Set policy_outputs=True.")
        if field not in (None, "policy") and options.fields and field not in options.fields:
            raise ValueError(f"--require needs {name.text}. Add --fields {field}.")


def judge(condition: str, finished: Sequence[FinishedJob], written: Episodes) -> Requirement:
    """Judges the episodes of these evaluations. `written` may hold earlier ones too."""
    ours = {each.evaluation_id for each in finished}
    entries = [entry for entry in written.stored if entry.evaluation_id in ours]
    num_played = sum(len(each.score.episodes) for each in finished)
    # An env may name a collision only when there is one. The starts then vouch for that name.
    starts = finished[0].job.starts
    recorded: Sequence[Entry] = starts.entries if starts else ()
    meeting = search(condition, entries, [*entries, *recorded], written.loader)
    on_its_own = Condition(condition)
    check_names(on_its_own, entries, written.loader)
    failing = [entry for entry in entries if entry not in meeting]
    distinct = written.copies.distinct([*failing, *meeting])  # a failure stands for its copies
    failures = [
        Failure(entry.label, entry.seed, entry.episode_id, command_for("show", written, entry))
        for entry in distinct
        if entry not in meeting
    ]
    doubts = step_doubts(condition, entries, written.loader)
    if is_about_success(condition):
        doubts += silent_agent_notes(entries, entries)
    return Requirement(
        condition=condition,
        num_played=len(distinct),
        failures=tuple(failures),
        num_missing=sum(each.num_missing for each in finished) + num_played - len(entries),
        num_other_starts=sum(each.num_other_starts for each in finished),
        num_not_finite=sum(math.isnan(entry.episode_return) for entry in entries),
        has_unseen_name=not on_its_own.is_understood,
        doubts=tuple(doubts),
        num_copies=len(entries) - len(distinct),
    )
