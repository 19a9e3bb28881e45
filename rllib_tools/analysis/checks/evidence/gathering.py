"""Gathers the evidence of each run under a path."""

from collections.abc import Iterable, Iterator

from rllib_tools.analysis.checks.evidence.of_env import evidence_in
from rllib_tools.analysis.checks.evidence.run import Evidence, Stored
from rllib_tools.analysis.query.picking import Episodes, Query
from rllib_tools.episodes.errors import EpisodeFileError, StorageError
from rllib_tools.episodes.reading.catalog import Scanner
from rllib_tools.output.answer_files import Experiments, read_answer
from rllib_tools.runs.finding import open_runs
from rllib_tools.runs.run import Run, Runs
from rllib_tools.support.arguments import listing
from rllib_tools.support.grouping import grouped
from rllib_tools.support.paths import Place, Readable, TuneResults


def evidence_under(path: Readable, run_id: str | None = None) -> Iterator[Evidence]:
    """Yields the evidence of each run under a path, or only of the run with this id."""
    scanner = Scanner()
    runs = open_runs(path, scanner)
    wanted = [run for run in runs if run_id is None or run_id in run.aliases]
    if isinstance(path, TuneResults):  # other experiments may share its output_dir
        wanted = [run for run in wanted if run.stints[-1].tune is not None]
    return evidence_of(wanted, path, scanner, runs)


def evidence_of(
    wanted: Iterable[Run], path: Readable, scanner: Scanner, runs: Runs
) -> Iterator[Evidence]:
    """Reads one run at a time. Its episodes' steps are read when a check asks for them."""
    remarks: list[str] = []
    evaluated, kept = (_stored(path, scanner, runs, each, remarks) for each in (False, True))
    # What `evaluate` wrote into a run's folder is no further trial, nor part of that one.
    trained = {run.stints[-1].folder.path for run in runs if run.label is None}
    scores = [run for run in evaluated if run.label and run.stints[0].folder.path in trained]
    if scores:
        remarks.append(
            "The scores of `evaluate` in a run's folder are left out: "
            f"{listing([run.name for run in scores], 5)}. To check a checkpoint, give its path."
        )
    probed: dict[str, Experiments | None] = {}
    for run in wanted:
        folder = run.stints[0].folder
        if run.label is not None and folder.path not in probed:
            probed[folder.path] = experiments = read_answer(folder, Experiments)
            if experiments is not None:
                yield evidence_in(Place(folder.filesystem, folder.path), experiments)
        if probed.get(folder.path):
            continue
        if run.label is None or (run in evaluated and run not in scores):
            history = run.read()
            yield Evidence(
                trial=run.name,
                folders=run.folders,
                settings=history.settings,
                iterations=history.iterations,
                error=history.error,
                measurements=history.measurements,
                evaluated=evaluated.get(run),
                kept=kept.get(run),
                remarks=[*remarks, *history.remarks],
            )


def _stored(
    path: Readable, scanner: Scanner, runs: Runs, incidents: bool, remarks: list[str]
) -> dict[Run, Stored]:
    """Each run's evaluation episodes as they stand, or its incidents."""
    found = scanner.find(path)
    if not any(file.holds_incidents == incidents for file in found.files):
        return {}
    try:
        index = Episodes(path, incidents=incidents, scanner=scanner, runs=runs)
    except StorageError:
        raise
    except EpisodeFileError as error:  # the folder has other files of that kind
        remarks += [str(error)] * (not found.is_file or not any(runs))
        return {}
    by_run = grouped(index.pick(Query()), runs.of)
    return {run: Stored(index, own) for run, own in by_run.items()}
