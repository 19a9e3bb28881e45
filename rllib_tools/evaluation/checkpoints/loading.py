"""Reads all that playing a checkpoint needs, with no Algorithm and no Ray instance."""

import contextlib
import math
from collections.abc import Iterator

from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModuleSpec

from rllib_tools.compat import checkpoints, private
from rllib_tools.compat.checkpoints import (
    MODULES,
    CheckpointFiles,
    Constructor,
    NotWholeError,
    SavedConnector,
)
from rllib_tools.compat.types import State
from rllib_tools.evaluation.checkpoints.checkpoint import SAVED_KEY, Checkpoint, other_ray
from rllib_tools.evaluation.checkpoints.finding import CheckpointPath
from rllib_tools.evaluation.policy import connectors
from rllib_tools.evaluation.policy.generators import Generators
from rllib_tools.output import best
from rllib_tools.output.folder import Folder
from rllib_tools.runs.figures import REPORTED_RETURN
from rllib_tools.runs.sources import tune
from rllib_tools.runtime.lifecycle import STATE_KEY, TRAINING_KEY
from rllib_tools.runtime.weights import Weights
from rllib_tools.support.log import logger


def load_checkpoint(path: CheckpointPath) -> Checkpoint:
    """Loads the newest whole checkpoint that a path can mean. That runs the code in its pickles."""
    problems = []
    for folder in path.candidates:
        try:
            checkpoint = _load(folder)
        except NotWholeError as error:
            problems.append(f"{folder} is not whole: {error}.")
            continue
        for problem in problems:
            logger.warning("%s %s is played in its place.", problem, folder.name)
        return checkpoint
    raise ValueError(f"{problems[0]} Copy it again, or give another checkpoint.")


def _load(folder: Folder) -> Checkpoint:
    files = CheckpointFiles(folder.files(), folder.read)
    if files.is_of_old_api_stack():
        raise ValueError(
            f"{folder} is a checkpoint of RLlib's old API stack, which rllib_tools cannot play. "
            "Train on the new stack, which is the default since Ray 2.40."
        )
    ray_version = files.metadata().get("ray_version")
    with _naming_the_fix(folder, ray_version), Generators().in_use():
        config, state, module_spec = files.config(), files.state(), files.module_spec()
        ours = state.get(STATE_KEY, {}).get(SAVED_KEY, {})
        saved_connectors: list[SavedConnector] = []
        if config.is_online:
            for pipeline in connectors.COMPONENTS:
                saved_connectors += files.connectors(pipeline)
        pointer = best.read_pointer(folder.parent)
        # Loading the next checkpoint may give the env's name to another function.
        env = (config.get_evaluation_config_object() or config).env
        return Checkpoint(
            folder=folder,
            ray_version=ray_version,
            iteration=state["training_iteration"],
            env_steps=checkpoints.env_steps(state, offline=not config.is_online),
            training_return=_training_return(folder, state),
            best=pointer if pointer is not None and pointer.checkpoint == folder.name else None,
            training_config=config,
            env_spaces=files.env_spaces() if config.is_online else None,
            env_creators=ours.get("env_creators", {}),
            registered_env=private.registered_env(env) if isinstance(env, str) else None,
            module_spec=module_spec,
            weights=_read_weights(files, module_spec),
            connector_paths=[connector.path for connector in saved_connectors],
            rllibs_connectors=_read_connectors(files, saved_connectors),
            normalisation=ours.get("normalisation", {}),
            our_connectors=connectors.from_plain(ours.get("connectors", [])),
        )


def _training_return(folder: Folder, state: State) -> float | None:
    """RLlib's own state has the return of the last round, which in DQN and SAC is a few steps."""
    ours: float | None = state.get(STATE_KEY, {}).get(TRAINING_KEY, {}).get("return")
    if ours is not None:
        return ours
    iteration, env_steps = state["training_iteration"], checkpoints.env_steps(state, offline=False)
    with contextlib.suppress(OSError):
        known = tune.Trial.at(folder.parent).read(with_results=True).iterations
        is_its_own = (known["iteration"] == iteration) & (known["env_steps"] == env_steps)
        for value in filter(math.isfinite, known[REPORTED_RETURN][is_its_own].tolist()):
            return float(value)
    return checkpoints.training_return(state)


def _read_weights(files: CheckpointFiles, module_spec: MultiRLModuleSpec) -> Weights:
    weights: Weights = files.state(MODULES)
    for name, spec in checkpoints.specs_of(module_spec).items():
        if spec.learner_only:
            continue
        if files.has_folder(f"{MODULES}/{name}"):
            weights[name] = files.whole_state(f"{MODULES}/{name}")
        elif spec.build().get_state():
            raise NotWholeError(f"it lacks the weights of the module {name!r}, in {MODULES}/")
    return weights


def _read_connectors(
    files: CheckpointFiles, saved: list[SavedConnector]
) -> dict[tuple[str, ...], State]:
    states = {}
    for path, constructor in saved:
        if not connectors.has_state(constructor.kind):
            continue
        folder = files.folder_of(path)
        if files.has_folder(folder) or _always_has_state(constructor):
            states[path] = files.state(folder)
    return states


def _always_has_state(constructor: Constructor) -> bool:
    """Whether RLlib must have saved this connector. It makes no folder for an empty state."""
    kind, args, kwargs = constructor
    if issubclass(kind, MeanStdFilter):
        return True
    with contextlib.suppress(Exception):  # not every one can be built from what RLlib noted
        return bool(kind(*args, **kwargs).get_state())
    return False


@contextlib.contextmanager
def _naming_the_fix(folder: Folder, ray_version: str | None) -> Iterator[None]:
    """Turns whatever unpickling raises into an error that says what to do."""
    try:
        yield
    except NotWholeError:
        raise
    except Exception as error:
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
        if missing and missing.startswith("numpy._core"):
            fix = "It was saved with numpy 2. Run: pip install 'numpy>=2'"
        elif missing and not missing.startswith("ray."):
            fix = f"Install {missing!r}, or run this from the folder that holds that module."
        elif isinstance(error, OSError):
            fix = "Check that it can be read."
        else:
            fix = other_ray(ray_version) or "It may be damaged, or your code may have changed."
        raise ValueError(f"Cannot load {folder}: {error!r}. {fix}") from error
