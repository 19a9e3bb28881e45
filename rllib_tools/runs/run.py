"""`Run`, and the runs under a path."""

import dataclasses
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.output.folder import Folder
from rllib_tools.runs.iterations import Iterations
from rllib_tools.runs.settings import History, Parameters
from rllib_tools.runs.sources.tune import Trial
from rllib_tools.runs.stint import Stint


@dataclass(eq=False)
class Run:
    """One history of training with all its restores, or one evaluation of a checkpoint.

    Attributes:
        name: What tables call it, and what `--trial` takes.
        stints: Its parts, each of which continues the one before.
        ancestors: The stints of other runs that it branched from, the earliest first.
    """

    name: str
    stints: list[Stint]
    ancestors: list[Stint]

    @property
    def label(self) -> str | None:
        """The name that `evaluate` or `handover` gave it. A run that trained has none."""
        return self.stints[0].key.label

    @property
    def episodes(self) -> list[Entry]:
        """All its stored evaluation episodes, also those that a restore went back over."""
        return [entry for stint in self.stints for entry in stint.episodes]

    @property
    def incidents(self) -> list[Entry]:
        return [entry for stint in self.stints for entry in stint.incidents]

    @property
    def has_results(self) -> bool:
        """Whether training has written a result or an error."""
        return self.label is None and any(stint.has_results for stint in self.stints)

    @property
    def resumptions(self) -> dict[str, int]:
        """The iteration from which each of its records went on, by the time at which it did."""
        headers = [record.header for stint in self.stints for record in stint.records]
        return {h["started_at"]: h["continues"]["iteration"] for h in headers if h.get("continues")}

    @property
    def folders(self) -> list[Folder]:
        """Where its files are. TensorBoard shows its latest results in the first."""
        last = self.stints[-1]
        tunes = [last.tune.folder] if last.tune else []
        return [last.folder, *tunes] if last.event_files or last.records else [*tunes, last.folder]

    @property
    def aliases(self) -> list[str]:
        """Its name, and the ids, labels and folders by which it can be picked too."""
        names: list[str | None] = [self.name]
        for stint in self.stints:
            folder = stint.folder.name
            names += stint.key.trial, stint.key.run_id, stint.key.label, folder
        return [name for name in names if name]

    def read(self) -> History:
        """Reads its iterations, settings and error. They are not kept, since a sweep has many."""
        line = [*self.ancestors, *self.stints]
        histories = [stint.read() for stint in line]
        parts = [
            history.iterations.until(child.resumed.iteration if child.resumed else 0)
            for history, child in zip(histories, line[1:], strict=False)
        ]
        iterations = Iterations.joined([*parts, histories[-1].iterations])
        remarks = [remark for each in histories[len(self.ancestors) :] for remark in each.remarks]
        remarks += [
            f"{child.folder} is taken to continue {parent.folder} from iteration "
            f"{child.resumed.iteration}."
            for parent, child in itertools.pairwise(line)
            if child.resumed and child.resumed.run_id is None and parent.folder != child.folder
        ]
        return dataclasses.replace(histories[-1], iterations=iterations, remarks=remarks)


class Runs:
    """The runs under a path, in the order of their folders."""

    def __init__(self, runs: list[Run]) -> None:
        self._runs = runs
        self._stints: dict[Entry, Stint] = {}
        self._by_stint = {stint: run for run in runs for stint in run.stints}
        for stint in self._by_stint:
            self._stints.update(dict.fromkeys([*stint.episodes, *stint.incidents], stint))

    def __iter__(self) -> Iterator[Run]:
        return iter(self._runs)

    def of(self, entry: Entry) -> Run:
        return self._by_stint[self._stints[entry]]

    def stint_of(self, subject: Entry | Run) -> Stint:
        """The stint that wrote an episode, or the last of a run."""
        return subject.stints[-1] if isinstance(subject, Run) else self._stints[subject]

    def comparable_parameters(self) -> tuple[list[Parameters], list[Parameters]]:
        """Each set of hyperparameters that we stored, and apart from those each that Tune did."""
        ours: list[Parameters] = []
        trials: dict[str, Trial] = {}
        for stint in self._by_stint:
            examples = {entry.params_digest: entry for entry in stint.episodes}
            ours += map(stint.recorded_parameters_at, examples.values() or [None])
            if stint.tune is not None and stint.tune.folder.path not in trials:
                trials |= {each.folder.path: each for each in (stint.tune, *stint.tune.siblings())}
        tunes = (trial.parameters([]) for trial in trials.values())
        return list(filter(None, ours)), list(filter(None, tunes))
