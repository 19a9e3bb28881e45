"""The figures that training reported at each iteration, for the charts under the evaluations."""

from collections.abc import Collection, Sequence

import pyarrow.fs

from rllib_tools.analysis.checks.evidence.results import PATHS
from rllib_tools.analysis.query.results import TRAINING_RETURN, TUNES_FILE, read_results
from rllib_tools.support.paths import locate_record
from rllib_tools.viewer.contents import Contents
from rllib_tools.viewer.numbers import exact
from rllib_tools.viewer.overview import Data

_OF_LEARNERS = ("policy_loss", "curr_kl_coeff", "curr_entropy_coeff", "td_error_mean")
FIGURES = (
    *(path for path in PATHS if "/" in path),  # a finding may point to these
    *(f"learners/*/{name}" for name in _OF_LEARNERS),
    "env_runners/episode_len_mean",
    "incidents/*",
)

_ENV_STEPS = "env_runners/num_env_steps_sampled_lifetime"


def figure_names(contents: Contents, trials: Collection[str]) -> list[str]:
    """The figures of the first of these trials that has any, or of the first of all."""
    for trial in contents.runs:
        if not trials or trial in trials:
            found = curves(contents, FIGURES, [trial])
            if found:
                return list(found)
    return []


def curves(contents: Contents, paths: Sequence[str], trials: Collection[str]) -> dict[str, Data]:
    """By figure and trial, the value at each iteration. With no trials, it takes all."""
    found: dict[str, Data] = {}
    for trial, entry in contents.runs.items():
        if trials and trial not in trials:
            continue
        results = read_results(entry, [*paths, _ENV_STEPS])
        axes = {
            "iterations": list(results),
            "env_steps": [row.get(_ENV_STEPS) for row in results.values()],
        }
        for name in {name for row in results.values() for name in row} - {_ENV_STEPS}:
            values = [exact(row.get(name)) for row in results.values()]
            found.setdefault(name, {})[trial] = {**axes, "values": values}
    return {name: found[name] for name in sorted(found, key=_order)}


def sizes_of_results(contents: Contents) -> list[tuple[str, int | None]]:
    """The size of each file of results, which grows with each iteration."""
    filesystem, root = locate_record(contents.scanner.path)
    folders = {entry.file.run_folder for entry in contents.runs.values()} - {""}
    if not contents.scanner.found.is_file:
        folders.add(root)
    infos = filesystem.get_file_info([f"{folder}/{TUNES_FILE}" for folder in folders])
    for info in filesystem.get_file_info([f"{folder}/results" for folder in folders]):
        if info.type == pyarrow.fs.FileType.Directory:
            infos += filesystem.get_file_info(pyarrow.fs.FileSelector(info.path))
    return sorted((info.path, info.size) for info in infos if info.is_file)


def _order(name: str) -> tuple[bool, bool, str]:
    return name != TRAINING_RETURN, not name.startswith("learners/"), name
