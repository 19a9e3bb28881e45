"""What `check` finds, with the place on the page that shows each finding."""

import math
from collections.abc import Collection, Iterator

from rllib_tools.analysis.checks.checking import NothingToCheckError, check_runs, checks_without
from rllib_tools.analysis.checks.evidence.gathering import evidence_of
from rllib_tools.analysis.checks.evidence.run import Evidence
from rllib_tools.analysis.checks.result import Finding
from rllib_tools.runs.finding import open_runs
from rllib_tools.support.arguments import listing
from rllib_tools.support.paths import describe
from rllib_tools.viewer.contents import Contents
from rllib_tools.viewer.overview import Data


def findings(contents: Contents, trials: Collection[str] = ()) -> Data:
    """Checks these runs, or all. Each is checked whole, whichever of its episodes were picked."""
    nothing: Data = {"findings": [], "remarks": [], "not_checked": []}
    if contents.kind == "branches":
        return {**nothing, "summary": "Branches are no run, so they are not checked."}
    names = trials or (list(contents.runs) if contents.pick.trials else ())
    try:
        result = check_runs(
            _evidence(contents, names), checks_without(()), describe(contents.scanner.path)
        )
    except NothingToCheckError:
        return {**nothing, "summary": "There is nothing to check yet."}
    summary = result.summary()
    if contents.pick.trials and not trials:
        summary += f" That is of {listing(result.trials)} alone."
    if not contents.takes_all:
        summary += " Runs are checked whole, whichever of their episodes were picked."
    return {
        "summary": summary,
        "findings": [_described(contents, each) for each in result.findings],
        "remarks": list(result.remarks),
        "not_checked": result.not_checked_lines(),
    }


def _evidence(contents: Contents, names: Collection[str]) -> Iterator[Evidence]:
    scanner, runs = contents.scanner, contents.all_runs
    if contents.pick.player:  # the page's entries hold that side's returns, and not the whole
        scanner = scanner.anew()
        runs = open_runs(scanner.path, scanner, names=contents.memory.names)
    wanted = [run for run in runs if not names or run.name in names]
    return evidence_of(wanted, scanner.path, scanner, runs)


def _described(contents: Contents, finding: Finding) -> Data:
    pointer = finding.evidence
    key = pointer.episode_id if contents.has(pointer.episode_id) else None
    # The step at which an env raised has no values.
    last = contents.entry(key).length if key else math.inf
    shown = ("check", "level", "text", "measured", "advice", "command", "module")
    return {
        **{name: getattr(finding, name) for name in shown},
        "trials": list(finding.trials),
        "trial": finding.trials[0],
        "iteration": None if pointer.iteration is None else int(pointer.iteration),
        "step": None if pointer.step is None else int(min(pointer.step, last)),
        "is_before_raising": (pointer.step or 0) > last,
        "series": pointer.series,
        "figure": pointer.result_key,
        "episode": key,
        "over": [e for e in finding.figures.get("episodes", ()) if e != key and contents.has(e)],
    }
