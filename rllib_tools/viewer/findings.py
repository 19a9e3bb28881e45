"""What `check` finds, with the place on the page that shows each finding."""

import dataclasses
from collections.abc import Collection, Iterator

from rllib_tools.analysis.checks.checking import NothingToCheckError, check_runs, checks_without
from rllib_tools.analysis.checks.evidence.run import Evidence
from rllib_tools.analysis.checks.evidence.search import runs_under
from rllib_tools.analysis.checks.result import Finding
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.support.checks import listing
from rllib_tools.support.paths import describe
from rllib_tools.viewer.contents import Contents
from rllib_tools.viewer.overview import Data


def findings(contents: Contents, trials: Collection[str] = ()) -> Data:
    """Checks these runs, or all. Each is checked whole, whichever of its episodes were picked."""
    nothing: Data = {"findings": [], "remarks": [], "not_checked": []}
    if contents.kind == "branches":
        return {**nothing, "summary": "Branches are no run, so they are not checked."}
    names: dict[str, list[str]] = {}
    try:
        result = check_runs(
            _runs(contents, trials, names), checks_without(()), describe(contents.scanner.path)
        )
    except NothingToCheckError:
        return {**nothing, "summary": "There is nothing to check yet."}
    summary = result.summary()
    if contents.pick.trials and not trials:
        summary += f" That is of {listing(names)} alone."
    if not contents.takes_all:
        summary += " Runs are checked whole, whichever of their episodes were picked."
    return {
        "summary": summary,
        "findings": [_described(contents, each, names) for each in result.findings],
        "remarks": list(result.remarks),
        "not_checked": result.not_checked_lines(),
    }


def _runs(
    contents: Contents, wanted: Collection[str], names: dict[str, list[str]]
) -> Iterator[Evidence]:
    """Yields the runs that were asked for. `names` gets the page's trials that each stands for."""
    trials: dict[object, dict[str, None]] = {}
    firsts = [own[0] for own in contents.evaluations.values()]
    for entry in (*firsts, *contents.incidents):
        trials.setdefault(_run_of(entry), {})[contents.trial_of(entry)] = None
    # With a player, the page's entries hold that side's returns, and the checks need the whole.
    scanner = contents.scanner.anew() if contents.pick.player else contents.scanner
    for run in runs_under(scanner.path, scanner=scanner):
        entries = [*run.entries[:1], *run.incidents[:1]]
        own = list(trials.get(_run_of(entries[0]), ())) if entries else []
        if wanted:
            own = [name for name in own if name in wanted]
        if own or not (wanted or contents.pick.trials):
            name = own[0] if own else run.trial
            names[name] = own or [name]
            yield dataclasses.replace(run, trial=name)


def _run_of(entry: Entry) -> object:
    return entry.file.run_folder, entry.run_id


def _described(contents: Contents, finding: Finding, names: dict[str, list[str]]) -> Data:
    pointer = finding.evidence
    shown = ("check", "level", "text", "measured", "advice", "command", "module")
    return {
        **{name: getattr(finding, name) for name in shown},
        "trials": [name for trial in finding.trials for name in names[trial]],
        "trial": finding.trials[0],
        "iteration": None if pointer.iteration is None else int(pointer.iteration),
        "step": None if pointer.step is None else int(pointer.step),
        "series": pointer.series,
        "figure": pointer.result_key,
        "episode": pointer.episode_id if contents.has(pointer.episode_id) else None,
    }
