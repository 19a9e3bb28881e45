"""Episodes as TensorBoard runs, in a folder that stays short however long training goes on."""

import contextlib
import dataclasses
import itertools
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from rllib_tools.episodes.episode import Episode, without_steps
from rllib_tools.episodes.incidents import headline
from rllib_tools.episodes.naming import Selection, printable
from rllib_tools.episodes.series.flatten import Flat, Series, flatten
from rllib_tools.output.folder import Folder, iteration_name
from rllib_tools.output.tensorboard import events

MAX_SERIES = 10_000
_TAG_PREFIX = "trace_"
_MAX_CHANGES = 200
_MAX_TEXT = 300
# Ends the file name of a trace that the next one replaces.
PASSING = ".latest"


@dataclass(frozen=True)
class Trace:
    """An episode's summary and series. It holds no object of the user's, so it always pickles."""

    summary: Episode
    flat: Flat
    incident: str | None = None

    @classmethod
    def of(cls, episode: Episode, selection: Selection) -> "Trace":
        flat = flatten(episode, selection)
        if len(flat.numbers) > MAX_SERIES:
            flat.complaints["too many series"] = (
                f"An episode has {len(flat.numbers):,} series, and only the first {MAX_SERIES:,} "
                "are traced. Pick among them with keys= or exclude=."
            )
            flat.numbers = dict(itertools.islice(flat.numbers.items(), MAX_SERIES))
        incident = headline(episode) if episode.incident else None
        return cls(without_steps(episode), flat, incident)

    @property
    def size(self) -> int:
        every = (*self.flat.numbers.values(), *self.flat.texts.values())
        return 1000 + sum(series.steps.nbytes + series.values.nbytes for series in every)

    def warnings(self) -> dict[str, str]:
        found = self.flat.warnings()
        for name, series in self.flat.numbers.items():
            if events.too_large(series.values).any():
                found[f"range {name}"] = f"{name} has points past float32, which are not drawn."
        return found

    def write(self, folder: Folder, label: str, heading: str) -> str:
        unshared = dataclasses.replace(folder, shared=False)
        return self.publish(unshared, events.file_name(label), heading)

    def publish(self, folder: Folder, name: str, heading: str) -> str:
        curves = {_TAG_PREFIX + key: series for key, series in self.flat.numbers.items()}
        # TensorBoard renders Markdown. Nothing can end an indented block from within.
        lines = printable("\n".join(self._card(heading))).splitlines()
        card = "\n".join(f"    {line}" for line in lines)
        with folder.publish(name) as draft:
            draft.file.write(events.header())
            draft.file.writelines(events.scalars(curves))
            draft.file.write(events.data({"episode_id": self.summary.episode_id}))
            draft.file.write(events.text("trace_episode", card))
        return draft.name

    def _card(self, heading: str) -> Iterator[str]:
        episode = self.summary
        yield heading
        yield (
            f"Ending: {episode.ending} after {episode.length} steps, return "
            f"{episode.episode_return:.6g} (terminated={episode.terminated}, "
            f"truncated={episode.truncated})"
        )
        if self.incident is not None:
            yield f"Kept because {self.incident}"
        if episode.kept_from:
            yield f"It was too long to hold whole. Its infos start at step {episode.kept_from}."
        facts = ("episode_id", "runner", "env_index", "index", "seed", "env_id")
        known = {name: getattr(episode, name) for name in facts}
        yield ", ".join(f"{name} {value}" for name, value in known.items() if value is not None)
        for agent, own in (episode.agents or {}).items():
            yield f"Agent {agent!r}: {own['module']}, {own['ending']}, return {own['return']:.6g}"
        for name, series in itertools.islice(self.flat.texts.items(), _MAX_CHANGES):
            yield ""
            yield name
            changes = series.stretches()
            for first, last, text in changes[:_MAX_CHANGES]:
                span = f"step {first}" if first == last else f"steps {first}-{last}"
                shown = text if len(text) <= _MAX_TEXT else text[:_MAX_TEXT] + "..."
                yield f"  {span}: {shown if shown.isprintable() else repr(shown)}"
            if len(changes) > _MAX_CHANGES:
                yield f"  and {len(changes) - _MAX_CHANGES} more changes"
        if len(self.flat.texts) > _MAX_CHANGES:
            yield f"and {len(self.flat.texts) - _MAX_CHANGES} more keys with text"
        for warning in self.warnings().values():
            yield ""
            yield warning


def read_trace(file: Folder) -> tuple[dict[str, Series], str | None]:
    """The series and the episode's id in a trace's event file. Files up to 0.2.0 lack the id."""
    curves, facts = events.read(file.parent.read(file.name))
    numbers = {tag.removeprefix(_TAG_PREFIX): series for tag, series in curves.items()}
    return numbers, facts.get("episode_id")


def viewing_hint(folder: object) -> str:
    """The command that shows traces as they are: by default TensorBoard smooths and thins them."""
    return (
        f"  tensorboard --logdir {shlex.quote(str(folder))} --samples_per_plugin scalars=1000000\n"
        "  then open http://localhost:6006/?smoothing=0&tagFilter=trace_#timeseries"
    )


class Retention:
    """Keeps the first trace at or after iterations 1, 2, 4, 8, ..., and the latest one.

    A trace that is to give way says so in its file name, along with its run. So a restored run
    finds its own, and nothing else is ever removed. The first `keep_first` traces all stay.
    """

    def __init__(self, folder: Folder, *, keep_first: float) -> None:
        self.folder = folder
        self._keep_first = keep_first
        self._has_looked = False
        # The files of the traces that are to give way, and the iterations of those that stay.
        self._passing: list[str] = []
        self._kept: list[int] = []
        self._latest_number, self._latest_stem = 0, ""
        # By a trace's number, the folder and file name of an upload that failed.
        self._tried: dict[int, tuple[Folder, str]] = {}

    def add(self, trace: Trace, run_id: str, iteration: int, heading: str, number: int) -> bool:
        """Writes a trace, removes those that give way, and returns whether this one stays.

        `number` is its place among the run's traces. After a fault they may come in any order.
        """
        if not self._has_looked:
            self._find_earlier(run_id)
        run, name = self._tried.get(number) or self._new_place(run_id, iteration)
        self._tried.pop(number, None)
        try:
            name = trace.publish(run, name, heading)
        except Exception:
            if not run.is_local:  # it may have arrived, so the next try goes to the same place
                self._tried[number] = run, name
            run.remove_if_empty()
            raise
        stays = not name.endswith(PASSING)
        if stays:
            self._kept.append(iteration)
        else:
            self._passing.append(f"{run.name}/{name}")
        if number >= self._latest_number:
            self._latest_number, self._latest_stem = number, iteration_name(iteration)
        self._remove_replaced()
        return stays

    def _find_earlier(self, run_id: str) -> None:
        for file in self.folder.files():
            if file.endswith(f".{run_id}{PASSING}"):
                self._passing.append(file)
            elif found := re.fullmatch(rf"iter_(\d+).*\.{run_id}", file):
                self._kept.append(int(found[1]))
        self._has_looked = True

    def _new_place(self, run_id: str, iteration: int) -> tuple[Folder, str]:
        # Numbers with one bit length lie between the same two powers of two.
        follows_a_kept_one = any(
            kept < iteration and kept.bit_length() == iteration.bit_length() for kept in self._kept
        )
        stays = len(self._kept) < self._keep_first or not follows_a_kept_one
        run = self.folder.new_folder(iteration_name(iteration))
        label = run_id if stays else run_id + PASSING
        return dataclasses.replace(run, shared=False), events.file_name(label)

    def _remove_replaced(self) -> None:
        latest = (f"{self._latest_stem}/", f"{self._latest_stem}_")
        for old in [file for file in self._passing if not file.startswith(latest)]:
            # The next trace tries again. A failure here would have this one written twice.
            with contextlib.suppress(Exception):
                self.folder.remove_file(old)
                self._passing.remove(old)
