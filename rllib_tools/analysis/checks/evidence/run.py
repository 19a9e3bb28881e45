"""`Evidence`, the data of one run that the checks read."""

import functools
import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from rllib_tools.analysis.checks.evidence.curve import Curve
from rllib_tools.analysis.checks.evidence.sample import Trajectory, candidates, read_sample
from rllib_tools.analysis.checks.result import Pointer, Unknown
from rllib_tools.analysis.query.commands import command_for
from rllib_tools.analysis.query.picking import Episodes
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.output.folder import Folder
from rllib_tools.runs.iterations import Column, Iterations
from rllib_tools.runs.settings import Measurement, Settings
from rllib_tools.support.grouping import grouped
from rllib_tools.support.paths import describe

NO_RESULTS = "There are no results of training. Tune writes them, and so does watch(config)."
NO_AUDIT = "Training was not audited. watch(config) does that."
NO_PROBES = "It takes experiments on the env, which --play and --env run."
NO_EPISODES = (
    "There are no evaluation episodes. watch(config) records them, and --play plays a checkpoint."
)


@dataclass(frozen=True)
class Stored:
    """Some of the episodes or the incidents under a path, and the index that can read them."""

    index: Episodes
    entries: Sequence[Entry]


@dataclass(frozen=True)
class CheckpointFacts:
    """The values that `check` reads from a checkpoint without playing it.

    Attributes:
        not_finite: For each module, the names of its weights that hold NaN or infinity.
    """

    iteration: int
    training_return: float | None
    not_finite: dict[str, list[str]]


@dataclass(kw_only=True)
class Evidence:
    """The data of a run or a checkpoint. Its methods raise `Unknown` if data is missing.

    Attributes:
        folders: Where its files are. The first has its results.
        error: The last line of the error that ended the run.
        probes: What experiments on the env measured. `evaluated` then has the baselines' episodes.
        baselines: For a checkpoint, the episodes that random and constant policies played.
        only: The checks that apply, if not all do.
        is_live: It comes from a config or a running Algorithm, and not from files.
    """

    trial: str
    settings: Settings
    folders: list[Folder] = field(default_factory=list)
    iterations: Iterations = field(default_factory=Iterations)
    error: str | None = None
    evaluated: Stored | None = None
    kept: Stored | None = None
    checkpoint: CheckpointFacts | None = None
    remarks: list[str] = field(default_factory=list)
    measurements: list[Measurement] = field(default_factory=list)
    probes: list[Measurement] | None = None
    baselines: Sequence[Entry] | None = None
    only: Collection[str] | None = None
    is_live: bool = False

    @property
    def entries(self) -> Sequence[Entry]:
        """The summaries of all evaluation episodes, in order."""
        return self.evaluated.entries if self.evaluated else ()

    @property
    def incidents(self) -> Sequence[Entry]:
        return self.kept.entries if self.kept else ()

    @property
    def is_empty(self) -> bool:
        """Whether there is no data from RLlib, as in a trial that trained something else."""
        has_results = self.iterations.modules or len(self._curves[None].iterations)
        has_others = self.entries or self.incidents or self.checkpoint or self.error
        return not (has_results or has_others or self.is_live or self.measurements or self.probes)

    @functools.cached_property
    def has_several_modules(self) -> bool:
        """Whether findings need to say which module they are about."""
        played = {agent.module for entry in self.entries[-100:] for agent in entry.agents or ()}
        return len({*self.iterations.modules, *played} - {None}) > 1

    def trained_modules(self) -> list[str]:
        if not self.iterations.modules:
            raise Unknown(self._why_no_results("The learner has reported nothing yet."))
        return self.iterations.modules

    def of_learner(self, module: str, name: str) -> Column:
        """One of the learner's figures for a module. It is empty if there is none."""
        return self.iterations.column(f"learner/{module}/{name}")

    def audited(self, about: str) -> dict[str | None, list[Measurement]]:
        """The audit's measurements of one kind, by module and in order. There may be none."""
        own = [each for each in self.measurements if each["about"] == about]
        return grouped(own, lambda each: each.get("module"))

    def require_audit(self, about: str) -> dict[str | None, list[Measurement]]:
        """Like `audited`, but raises `Unknown` if there are none."""
        if not self.audited(about):
            raise Unknown("The learner has not yet trained." if self.measurements else NO_AUDIT)
        return self.audited(about)

    def too_few(self, what: str, fix: str) -> Unknown:
        """`fix` is for a run. Nothing trains or evaluates in an experiment."""
        return Unknown(f"{what} {fix if self.probes is None else 'The baselines played fewer.'}")

    def probed(self, about: str) -> list[Measurement]:
        """What the experiments on the env found of one kind. There may be nothing."""
        return [each for each in self.probes or () if each["about"] == about and len(each) > 2]

    def require_probe(self, about: str) -> list[Measurement]:
        """Like `probed`, but raises `Unknown` unless that experiment came to a result."""
        own = [each for each in self.probes or () if each["about"] == about]
        if not own or "obstacle" in own[0]:
            why = NO_PROBES if self.probes is None else "Its experiment could not be finished."
            raise Unknown(own[0]["obstacle"] if own else why)
        return self.probed(about)

    def shown_by(
        self, probe: Measurement, series: str | None = None, step: int | None = None
    ) -> dict[str, Any]:
        """A finding's `figures`, `evidence` and `command`, for an experiment's episodes."""
        figures = {key: probe[key] for key in probe.keys() - {"about"}}
        if not probe["episodes"] or self.evaluated is None:
            return {"figures": figures, "evidence": Pointer(trial=self.trial)}
        pointer = Pointer(
            trial=self.trial, episode_id=probe["episodes"][-1], series=series, step=step
        )
        ids = [word for each in probe["episodes"] for word in ("--id", each[:8])]
        verb = "view" if probe["episodes"][1:] else "show"
        command = shlex.join(["rllib-tools", verb, describe(self.evaluated.index.path), *ids])
        return {"figures": figures, "evidence": pointer, "command": command}

    def at_audit(self, measurement: Measurement) -> Pointer:
        return Pointer(trial=self.trial, iteration=measurement["iteration"])

    def setting(self, name: str, module: str | None = None) -> float:
        """A number from the config. Raises `Unknown` if the run did not record it."""
        try:
            return float(self.settings.get(name, module))
        except (TypeError, ValueError):
            raise Unknown(f"The run's {name} is not known. watch(config) records it.") from None

    def curve(self, module: str | None = None) -> Curve:
        """The training return of a module, or else that of the run. It may have no stages."""
        return self._curves.get(module, self._curves[None])

    def curves(self) -> dict[str | None, Curve]:
        """The training return of each module if there are several, or else that of the run."""
        found = dict(self._curves)
        if len(found) > 1:
            del found[None]
        if not all(curve.stages for curve in found.values()):
            raise Unknown(self._why_no_results("Training has finished too few episodes yet."))
        return found

    def _why_no_results(self, too_early: str) -> str:
        if len(self.iterations):
            return too_early
        if self.checkpoint is not None:
            return "A checkpoint has no results of training. Check the run's folder for these."
        return NO_RESULTS

    @functools.cached_property
    def _curves(self) -> dict[str | None, Curve]:
        curves: dict[str | None, Curve] = {None: Curve(self.iterations)}
        if len(self.iterations.modules) > 1:
            own = {module: Curve(self.iterations, module) for module in self.iterations.modules}
            curves.update({module: curve for module, curve in own.items() if curve.stages})
        return curves

    @functools.cached_property
    def evaluations(self) -> list[list[Entry]]:
        """The summaries of each evaluation's episodes, in order."""
        copies = self._require_episodes().copies
        found = grouped(self.entries, lambda entry: (entry.iteration, entry.evaluation_id))
        # An env that plays one episode has no noise, so there its copies mislead no check.
        distinct = [(copies.distinct(own), own) for own in found.values()]
        return [own if len(own) > 1 else played for own, played in distinct]

    def _require_episodes(self) -> Episodes:
        if self.evaluated is not None and self.entries:
            return self.evaluated.index
        if self.checkpoint is not None:
            raise Unknown("The checkpoint cannot be played, since its weights are not finite.")
        raise Unknown(
            NO_EPISODES if self.probes is None else "No baseline could finish an episode."
        )

    @functools.cached_property
    def sample(self) -> list[Trajectory]:
        """The steps of a few evaluation episodes. It is empty if there are none."""
        if self.evaluated is None or not self.entries:
            return []
        # Each of a probe's few episodes was kept for a reason.
        chosen = candidates(self.entries)
        if self.probes is not None:
            chosen = sorted(self.entries, key=lambda entry: entry.index)
        return read_sample(self.evaluated.index, chosen)

    def trajectories(self, field: str) -> dict[str, list[Trajectory]]:
        """The sampled trajectories that have "observations", "actions" or "rewards", by module."""
        self._require_episodes()
        usable = [each for each in self.sample if len(getattr(each, field))]
        found = grouped(usable, lambda each: each.module)
        if not found:
            raise Unknown(
                "The episodes lack these steps, or are too large to sample. Leave `fields` out of "
                "RecordEvaluation, or lower its max_steps."
            )
        return found

    def at_episode(
        self, entry: Entry, series: str | None = None, step: int | None = None
    ) -> Pointer:
        """Points to an episode or an incident."""
        return Pointer(
            trial=self.trial,
            iteration=entry.iteration,
            episode_id=entry.episode_id,
            is_incident=bool(entry.incident),
            series=series,
            step=step,
        )

    def at_result(self, key: str, iteration: int) -> Pointer:
        """Points to a number in training's results."""
        return Pointer(trial=self.trial, iteration=int(iteration), result_key=key)

    def command_for(self, pointer: Pointer) -> str:
        """The command that shows a pointer's episode or result. It is empty for any other."""
        stored = self.kept if pointer.is_incident else self.evaluated
        if pointer.result_key is not None and self.folders:
            return shlex.join(["tensorboard", "--logdir", str(self.folders[0])])
        if stored is None or pointer.episode_id is None:
            return ""
        entry = next(each for each in stored.entries if each.episode_id == pointer.episode_id)
        keys = ["--keys", pointer.series] if pointer.series else []
        return command_for("show", stored.index, entry, *keys)

    def command(self, verb: str, *options: str) -> str:
        """A command on this run's evaluation episodes. It is empty if there are none."""
        if self.evaluated is None or not self.entries:
            return ""
        index = self.evaluated.index
        words = ["rllib-tools", verb, describe(index.path)]
        names = {index.trial_of(entry) for entry in self.entries}
        if len(names) == 1 and any(index.trial_of(each) not in names for each in index.stored):
            words += ["--trial", *names]
        return shlex.join([*words, *options])
