"""Runs the checks on each run under a path, and merges the findings that runs share."""

import dataclasses
import functools
import importlib
import pkgutil
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from types import ModuleType

import numpy as np

from rllib_tools.analysis.checks import rules
from rllib_tools.analysis.checks.evidence.run import Evidence
from rllib_tools.analysis.checks.result import CheckResult, Finding, NotChecked, Unknown
from rllib_tools.analysis.text import count
from rllib_tools.episodes.errors import StorageError
from rllib_tools.support import arguments
from rllib_tools.support.grouping import grouped
from rllib_tools.support.log import logger


class NothingToCheckError(ValueError):
    """There is no run under a path, or none that a check can read."""


@functools.cache
def all_checks() -> dict[str, ModuleType]:
    """The files in rules/ by name, in the order of their ranks."""
    names = [each.name for each in pkgutil.iter_modules(rules.__path__)]
    modules = {name: importlib.import_module(f"{rules.__name__}.{name}") for name in names}
    return dict(sorted(modules.items(), key=lambda each: each[1].RANK))


def checks_without(ignore: Collection[str]) -> list[str]:
    """The names of the checks to run. It raises for a name in `ignore` that is not a check's."""
    for name in ignore:
        arguments.one_of("ignore", name, all_checks())
    return [name for name in all_checks() if name not in ignore]


def check_runs(runs: Iterable[Evidence], names: list[str], where: str) -> CheckResult:
    """Checks one run at a time, so that only its evidence is held.

    Evidence of one name counts as one trial, as a run and its checkpoint do.
    """
    tally = _Tally()
    for evidence in runs:
        if not evidence.is_empty:
            tally.add(evidence, names)
        else:
            tally.remarks += [f"{evidence.trial} has no result or episode.", *evidence.remarks]
    if not tally.trials:
        raise NothingToCheckError(
            " ".join([f"{where} holds nothing to check.", *tally.remarks[:2]])
            + " Give a run of `watch`, a Tune trial or experiment of RLlib, or a checkpoint."
        )
    return tally.result(names)


@dataclass
class _Tally:
    """The findings and skipped checks of the runs so far."""

    # The number of iterations of each.
    trials: dict[str, int] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)
    findings: dict[object, Finding] = field(default_factory=dict)
    # By check and trial, why it could not be made, or None if it was.
    reasons: dict[tuple[str, str], str | None] = field(default_factory=dict)
    num_iterations: int = 0
    num_episodes: int = 0
    num_probed: int = 0
    num_incidents: int = 0
    has_probes: bool = False

    def add(self, evidence: Evidence, names: list[str]) -> None:
        self.trials.setdefault(evidence.trial, len(evidence.iterations))
        for name in (each for each in names if evidence.only is None or each in evidence.only):
            try:
                # What is not finite has a check of its own, and passes through the others.
                with np.errstate(all="ignore"):
                    for finding in all_checks()[name].check(evidence):
                        self._keep(name, finding, evidence)
            except Unknown as unknown:
                self.reasons.setdefault((name, evidence.trial), str(unknown))
            except StorageError:
                raise
            except Exception as error:  # the other checks' findings are worth having without it
                logger.debug("The check %s failed.", name, exc_info=True)
                self.reasons[name, evidence.trial] = (
                    f"The check itself failed, with {error!r:.200}."
                )
            else:
                self.reasons[name, evidence.trial] = None
        self.remarks += evidence.remarks
        self.num_iterations += len(evidence.iterations)
        if evidence.probes is None:
            self.num_episodes += len(evidence.entries)
        else:
            self.num_probed += len(evidence.entries)
            self.has_probes = True
        self.num_incidents += len(evidence.incidents)

    def _keep(self, name: str, finding: Finding, evidence: Evidence) -> None:
        module = finding.module if evidence.has_several_modules else None
        key = name, finding.level, finding.subject, module
        kept = self.findings.get(key)
        trials = [*(kept.trials if kept else ()), evidence.trial]
        # The longest run has the best figures.
        if kept is None or self.trials[evidence.trial] > self.trials[kept.trials[0]]:
            command = finding.command or evidence.command_for(finding.evidence)
            kept = dataclasses.replace(finding, check=name, command=command, module=module)
            trials.insert(0, evidence.trial)
        self.findings[key] = dataclasses.replace(kept, trials=tuple(dict.fromkeys(trials)))

    def result(self, names: list[str]) -> CheckResult:
        """The answer, with problems before notes."""
        findings = sorted(
            self.findings.values(), key=lambda each: (each.level == "note", names.index(each.check))
        )
        skipped = [key for key, reason in self.reasons.items() if reason is not None]
        by_reason = grouped(skipped, lambda key: (key[0], str(self.reasons[key])))
        not_checked = [NotChecked(*key, tuple(t for _, t in own)) for key, own in by_reason.items()]
        remarks = dict.fromkeys(self.remarks)
        return CheckResult(
            tuple(findings), tuple(not_checked), tuple(self.trials), self._read(), tuple(remarks)
        )

    def _read(self) -> str:
        amounts = {
            "iteration": self.num_iterations,
            "evaluation episode": self.num_episodes,
            "baseline episode": self.num_probed,
            "kept incident": self.num_incidents,
        }
        counted = [count(number, noun) for noun, number in amounts.items() if number]
        read = " and ".join(counted) or ("the env" if self.has_probes else "the settings")
        if len(self.trials) > 1:
            read += f" of {len(self.trials)} trials"
        return read
