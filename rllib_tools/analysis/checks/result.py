"""The result types of `check`, and their text."""

import re
import textwrap
from dataclasses import dataclass
from typing import Any, Literal

from rllib_tools.analysis import text
from rllib_tools.analysis.text import count
from rllib_tools.support.arguments import listing
from rllib_tools.support.grouping import grouped

Level = Literal["problem", "note"]

_INDENT = " " * 9
_WIDTH = 100


class Unknown(Exception):
    """The run did not record the data that a check needs. The message says how to record it."""


@dataclass(frozen=True, kw_only=True)
class Pointer:
    """The episode, step or result key that shows a finding. Fields that do not apply are None.

    Attributes:
        trial: The run's name, as `--trial` takes it.
        is_incident: Whether the episode is among the incidents.
        series: One of the episode's series, such as "obs/3".
        result_key: A slash path into training's results.
    """

    trial: str | None = None
    iteration: int | None = None
    episode_id: str | None = None
    is_incident: bool = False
    step: int | None = None
    series: str | None = None
    result_key: str | None = None


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One problem or note that a check found, with its figures and advice.

    Attributes:
        level: A "problem" is almost surely a fault. A "note" may be by design.
        subject: The series or line of code that it is about, if its check can find several.
        text: What was found, and why it matters.
        measured: The figures behind it, as a sentence.
        figures: The same figures, by name.
        command: A shell command that shows the evidence. Empty if the figures are all there is.
        module: The module that it is about, if the run has several.
        trials: All trials with this finding. The figures come from the first, which is the longest.
    """

    check: str = ""
    level: Level
    subject: str = ""
    text: str
    measured: str
    advice: str
    figures: dict[str, Any]
    evidence: Pointer
    command: str = ""
    module: str | None = None
    trials: tuple[str, ...] = ()


@dataclass(frozen=True)
class NotChecked:
    """A check that could not be made, with the reason and how to record what it needs."""

    check: str
    reason: str
    trials: tuple[str, ...] = ()


@dataclass(frozen=True, repr=False)
class CheckResult:
    """The result of `check`: findings, gravest first, and the checks that could not run.

    Printing it gives the output of `rllib-tools check`.

    Attributes:
        read: How many iterations, episodes and incidents were read, in words.
        remarks: Notes on damaged files, and on data that is stored elsewhere.
    """

    findings: tuple[Finding, ...]
    not_checked: tuple[NotChecked, ...]
    trials: tuple[str, ...]
    read: str
    remarks: tuple[str, ...] = ()

    @property
    def problems(self) -> tuple[Finding, ...]:
        """The findings that are almost surely faults."""
        return tuple(each for each in self.findings if each.level == "problem")

    def to_dict(self) -> dict[str, Any]:
        """The output of `check --json`. NaN and infinity become None."""
        data: dict[str, Any] = text.as_json(self)
        return data

    def __repr__(self) -> str:
        paragraphs = [self.describe(each) for each in self.findings]
        paragraphs.append("\n".join(_wrapped(line) for line in (self.summary(), *self.remarks)))
        if self.not_checked:
            lines = [_wrapped(line, "  ", "    ") for line in self.not_checked_lines()]
            paragraphs.append("\n".join(["Not checked:", *lines]))
        return "\n\n".join(paragraphs)

    def describe(self, finding: Finding) -> str:
        """One finding, as the command prints it."""
        about = finding.check
        if finding.module is not None:
            about += f", module {finding.module}"
        sentences = [f"{finding.text} [{about}]", finding.measured, finding.advice]
        if len(self.trials) > 1:
            sentences.insert(1, f"In {self._which(finding.trials)}.")
        if len(finding.trials) > 1:
            sentences[1] += f" The figures are of {finding.trials[0]}."
        lines = [_wrapped(each, _INDENT, _INDENT) for each in sentences]
        lines += [_INDENT + text.cell(finding.command)] if finding.command else []
        return finding.level.ljust(len(_INDENT)) + "\n".join(lines).lstrip()

    def summary(self) -> str:
        problems = count(len(self.problems), "problem")
        notes = count(len(self.findings) - len(self.problems), "note")
        return f"Found {problems} and {notes} in {self.read}."

    def not_checked_lines(self) -> list[str]:
        """One line for each reason why checks could not run, with their names."""
        by_reason = grouped(self.not_checked, lambda each: (each.reason, each.trials))
        lines = []
        for (reason, trials), own in by_reason.items():
            subject = ", ".join(each.check for each in own)
            if len(trials) < len(self.trials):
                subject += f", in {self._which(trials)}"
            lines.append(f"{subject}: {reason}")
        return lines

    def _which(self, trials: tuple[str, ...]) -> str:
        if len(trials) == len(self.trials):
            return f"all {len(trials)} trials"
        return f"{len(trials)} of {len(self.trials)} trials: {listing(trials, 5)}"


def level_of(is_problem: object) -> Level:
    """The level of a finding that is a problem only under some condition."""
    return "problem" if is_problem else "note"


def iterations(first: int, last: int) -> str:
    """The start of a sentence about these iterations."""
    if first == last:
        return f"Iteration {first}"
    return f"Iterations {first}-{last}"


def _wrapped(sentence: str, first: str = "", later: str = "") -> str:
    """Breaks a sentence into lines, but not within `code`, which a user may want to copy."""
    glued = re.sub(r"`[^`]*`", lambda code: code[0].replace(" ", "\0"), text.cell(sentence))
    return textwrap.fill(
        glued,
        _WIDTH,
        initial_indent=first,
        subsequent_indent=later,
        break_long_words=False,
        break_on_hyphens=False,
    ).replace("\0", " ")
