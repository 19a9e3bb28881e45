"""Where a run keeps what is sent, going by its config."""

import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.utils import force_list
from ray.tune.experiment import Trial

from rllib_tools.callbacks.options import settings_of, sources_of
from rllib_tools.callbacks.record_incidents import IncidentSettings
from rllib_tools.callbacks.save_best_checkpoint import BestSettings
from rllib_tools.callbacks.trace_episode import TraceSettings
from rllib_tools.compat import private
from rllib_tools.output.best import POINTER, best_folders, read_pointer
from rllib_tools.output.folder import Folder
from rllib_tools.output.tensorboard.trace import PASSING
from rllib_tools.runtime.lifecycle import Lifecycle
from rllib_tools.runtime.run_id import stored_run_id
from rllib_tools.support.paths import PathLike

S = TypeVar("S")
_ITERATION = re.compile(r"iter_(\d+)[^./]*")


class Stored(NamedTuple):
    """A file of one iteration."""

    iteration: int
    label: str
    file: Folder
    source: str = ""  # for a trace, its folder within traces/
    is_passing: bool = False  # whether it is a trace that the next one replaces


@dataclass(frozen=True)
class Sources:
    """Finds the files of one run."""

    config: AlgorithmConfig
    folder: Callable[["PathLike | None"], Folder]  # the run folder, given an `output_dir`
    run_id: Callable[[], str]

    @classmethod
    def of_algorithm(cls, algorithm: Algorithm) -> "Sources":
        run = Lifecycle.of(algorithm).run
        run_id = run.run_id
        return cls(run.config, run.folder, lambda: run_id)

    @classmethod
    def of_trial(cls, trial: Trial, config: dict[str, Any]) -> "Sources":
        """A Tune trial's sources under `config`, seen from the process that called `fit()`."""
        storage = private.read_storage(trial.storage)
        own, name = Folder(storage.filesystem, storage.path), storage.trial_name
        trainable: Any = trial.get_trainable_cls()
        if not hasattr(trainable, "get_default_config"):
            raise TypeError(
                "The trainable is not an RLlib algorithm, so its episodes cannot be found. In a "
                "function of your own, use EpisodeSender."
            )
        return cls(
            trainable.get_default_config().update_from_dict(dict(config)),
            lambda output_dir: own if output_dir is None else Folder.at(output_dir) / name,
            lambda: stored_run_id(own, name, storage.launched),
        )

    @property
    def episodes_folder(self) -> Folder:
        return self.folder(getattr(self.config.custom_evaluation_function, "output_dir", None))

    def settings(self, kind: type[S]) -> list[S]:
        every = map(settings_of, force_list(self.config.callbacks_class))
        return [each for each in every if isinstance(each, kind)]

    def evaluations(self) -> list[Stored]:
        """The files of evaluations. In a shared folder, those of other runs too."""
        return _stored_in(self.episodes_folder / "episodes")

    def incidents(self) -> list[Stored]:
        """The files of incidents. In a shared folder, those of other runs too."""
        folders = (self.folder(each.output_dir) for each in self.settings(IncidentSettings))
        return [stored for folder in folders for stored in _stored_in(folder / "incidents")]

    def traces(self) -> Iterator[Stored]:
        run_id = self.run_id()
        for settings in self.settings(TraceSettings):
            for kind in sources_of(settings.source):
                source = posixpath.join(settings.name or "", kind)
                for each in _stored_in(self.folder(settings.output_dir) / "traces" / source):
                    if each.file.path.endswith((f".{run_id}", f".{run_id}{PASSING}")):
                        is_passing = each.file.path.endswith(PASSING)
                        yield each._replace(source=source, is_passing=is_passing)

    def best_json(self) -> bytes | None:
        run_id = self.run_id()
        for settings in self.settings(BestSettings):
            root = self.folder(settings.output_dir)
            for folder in best_folders(root):
                best = read_pointer(folder)
                # In a folder of its own, a run may have taken over the best of an earlier one.
                is_own_folder = not root.shared and folder.path.endswith(("/best", run_id))
                if best is not None and (best.run_id == run_id or is_own_folder):
                    return folder.read(POINTER)
        return None


def _stored_in(folder: Folder) -> list[Stored]:
    """The files below a folder that are named for an iteration, in order, less hidden ones."""
    found = []
    for name in folder.files():
        match = _ITERATION.match(name)
        if match and "/." not in name:
            found.append(Stored(int(match[1]), match[0], folder / name))
    return sorted(found, key=lambda each: (each.iteration, each.label))
