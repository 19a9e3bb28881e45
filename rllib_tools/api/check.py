"""`check`, which says what is wrong with a run, a checkpoint, a config or an env."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeGuard, cast

from rllib_tools.analysis.checks.checking import check_runs, checks_without
from rllib_tools.analysis.checks.evidence import of_env
from rllib_tools.analysis.checks.evidence.gathering import evidence_under
from rllib_tools.analysis.checks.evidence.run import Evidence
from rllib_tools.analysis.checks.result import CheckResult
from rllib_tools.analysis.probes.worker import Task
from rllib_tools.analysis.replay.envs import Recipe
from rllib_tools.evaluation.checkpoints.finding import CheckpointPath, find_checkpoint
from rllib_tools.output import best
from rllib_tools.output.folder import Folder
from rllib_tools.output.user_files import new_folder_in
from rllib_tools.runs.settings import Settings
from rllib_tools.support import arguments, envs
from rllib_tools.support.env_config import leaves
from rllib_tools.support.paths import Place, Readable, Trainer, describe, locate, locate_record

if TYPE_CHECKING:
    from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

SECONDS = 30


def check(
    path: "Readable | AlgorithmConfig | None" = None,
    play: bool = False,
    *,
    env: str | envs.Creator | None = None,
    env_config: Mapping[str, Any] | None = None,
    seconds: float = SECONDS,
    ignore: str | Sequence[str] = (),
) -> CheckResult:
    """Looks for faults in a run, a checkpoint, a config or an env, as `rllib-tools check` does.

    The result has `findings` and `not_checked`. It prints as the command does, and `to_dict()`
    gives its JSON. Playing a checkpoint loads its pickles. Whatever is played is written to
    `evaluations/`.

    Args:
        path: A run, a Tune trial or experiment, or a checkpoint, which is played. An Algorithm
            and Tune's results will do too. An `AlgorithmConfig` is checked without training.
        play: Also evaluates the trial's latest checkpoint, or if there is none, its best, and
            runs the experiments on its env.
        env: In place of `path`, an env alone: a Gymnasium id, a class, a factory or `module:name`.
        env_config: That env's config.
        seconds: About how long the experiments on an env may take. With 0 there are none.
        ignore: The names of checks to leave out.
    """
    arguments.flag("play", play)
    arguments.finite_number("seconds", seconds, least=0)
    names = checks_without(
        arguments.strings("ignore", ignore, "['same_episodes']") if ignore else ()
    )
    if (path is None) == (env is None) or (env is None and env_config is not None):
        raise ValueError("Give a path or a config, or else --env, to which --env-config belongs.")
    if env is not None:
        return check_runs([_of_env(env, dict(env_config or {}), seconds)], names, "The env")
    if _is_config(path):
        from rllib_tools.api.config_evidence import evidence_of_config  # loads Ray

        return check_runs(evidence_of_config(path, seconds), names, "The config")
    run = cast(Readable, path)
    return check_runs(_evidence(run, play, seconds), names, describe(run))


def _of_env(env: str | envs.Creator, values: dict[str, Any], seconds: float) -> Evidence:
    if not (isinstance(env, str) or callable(env)) or not seconds:
        raise ValueError(f"Give some seconds, and an env's id, class or factory, not {env!r:.60}.")
    if isinstance(env, str) and "ray.tune" in sys.modules:
        from rllib_tools.compat.private import registered_env

        env = envs.EnvFactory(env, known) if (known := registered_env(env)) else env
    name, keys = envs.name_of(env), list(dict(leaves(values)))
    task = Task(name, Recipe(env, values), keys, new_folder_in("evaluations"), seconds)
    return of_env.evidence_of_env(
        task, name, Settings(), of_env.OF_ANY_ENV + of_env.BEFORE_TRAINING
    )


def _is_config(path: object) -> "TypeGuard[AlgorithmConfig]":
    """Goes by the class's name, since importing it would load Ray."""
    return any(kind.__name__ == "AlgorithmConfig" for kind in type(path).__mro__)


def _evidence(path: Readable, play: bool, seconds: float) -> Iterator[Evidence]:
    named = _named_checkpoint(path)
    if named is not None:
        yield from _played(named, named.given.name, seconds)
    elif play:
        runs = evidence_under(path, _run_id(path))
        run = next(runs, None)
        if next(runs, None) is not None:
            raise ValueError(f"--play takes one trial, and {describe(path)} holds several.")
        if run is not None:
            yield run
        yield from _played(
            _latest_checkpoint(path, run), run.trial if run else "checkpoint", seconds
        )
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


def _played(found: CheckpointPath, trial: str, seconds: float) -> list[Evidence]:
    from rllib_tools.api.checkpoint_evidence import play_for_evidence  # loads Ray

    return play_for_evidence(found, trial, seconds)
