"""`check`, which says what is wrong with a run or a checkpoint."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, TypeGuard, cast

from rllib_tools.analysis.checks.checking import check_runs, checks_without
from rllib_tools.analysis.checks.evidence.gathering import evidence_under
from rllib_tools.analysis.checks.evidence.run import Evidence
from rllib_tools.analysis.checks.result import CheckResult
from rllib_tools.evaluation.checkpoints.finding import CheckpointPath, find_checkpoint
from rllib_tools.output import best
from rllib_tools.output.folder import Folder
from rllib_tools.support import arguments
from rllib_tools.support.paths import Place, Readable, Trainer, describe, locate, locate_record

if TYPE_CHECKING:
    from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

BEFORE_TRAINING = ("setting_ignored",)


def check(
    path: "Readable | AlgorithmConfig", play: bool = False, *, ignore: str | Sequence[str] = ()
) -> CheckResult:
    """Looks for common faults in a run or a checkpoint, as `rllib-tools check` does.

    The result has `findings` and `not_checked`. It prints as the command does, and `to_dict()`
    gives its JSON. Playing a checkpoint loads its pickles, and writes to `evaluations/`.

    Args:
        path: A run, a Tune trial or experiment, or a checkpoint, which is played. An Algorithm
            and Tune's results will do too. An `AlgorithmConfig` is checked without training.
        play: Also evaluates the trial's latest checkpoint, or if there is none, its best.
        ignore: The names of checks to leave out.
    """
    arguments.flag("play", play)
    names = checks_without(
        arguments.strings("ignore", ignore, "['same_episodes']") if ignore else ()
    )
    if _is_config(path):
        from rllib_tools.api.config_evidence import evidence_of_config  # loads Ray

        names = [name for name in names if name in BEFORE_TRAINING]
        return check_runs(evidence_of_config(path), names, "The config")
    run = cast(Readable, path)
    return check_runs(_evidence(run, play), names, describe(run))


def _is_config(path: object) -> "TypeGuard[AlgorithmConfig]":
    """Goes by the class's name, since importing it would load Ray."""
    return any(kind.__name__ == "AlgorithmConfig" for kind in type(path).__mro__)


def _evidence(path: Readable, play: bool) -> Iterator[Evidence]:
    named = _named_checkpoint(path)
    if named is not None:
        yield _played(named, named.given.name)
    elif play:
        runs = evidence_under(path, _run_id(path))
        run = next(runs, None)
        if next(runs, None) is not None:
            raise ValueError(f"--play takes one trial, and {describe(path)} holds several.")
        if run is not None:
            yield run
        yield _played(_latest_checkpoint(path, run), run.trial if run else "checkpoint")
    else:
        yield from evidence_under(path, _run_id(path))


def _named_checkpoint(path: Readable) -> CheckpointPath | None:
    """The checkpoint that the path itself is. One that only lies within it is not unpickled."""
    try:
        found = find_checkpoint(path)
    except (ValueError, OSError):
        return None
    if found.candidates == [found.given] or found.given.exists(best.POINTER):
        return found
    return None


def _latest_checkpoint(path: Readable, run: Evidence | None) -> CheckpointPath:
    folders = [Folder(*locate(path)), Folder(*locate_record(path))]
    if run is not None:
        folders += run.folders
    for folder in [*folders, *(each / "best" for each in folders)]:
        try:
            return find_checkpoint(Place(folder.filesystem, folder.path))
        except ValueError:
            continue
    raise ValueError(
        f"{describe(path)} has no checkpoint to play. watch(config) keeps the best, and Tune keeps "
        "them with a checkpoint_config."
    )


def _run_id(path: Readable) -> str | None:
    """The id of an Algorithm's run, which may share its `output_dir` with earlier ones."""
    if not isinstance(path, Trainer):
        return None
    from rllib_tools.runtime.lifecycle import run_id_of  # loads Ray

    return run_id_of(path)


def _played(found: CheckpointPath, trial: str) -> Evidence:
    from rllib_tools.api.checkpoint_evidence import play_for_evidence  # loads Ray

    return play_for_evidence(found, trial)
