"""One episode as one TensorBoard run: its curves and its text card."""

import dataclasses
import itertools
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from rllib_tools.episodes.episode import Episode, without_steps
from rllib_tools.episodes.incidents import headline
from rllib_tools.episodes.naming import Selection, printable
from rllib_tools.episodes.series.flatten import Flat, Series, flatten
from rllib_tools.output.folder import Folder
from rllib_tools.output.tensorboard import events

MAX_SERIES = 10_000
_TAG_PREFIX = "trace_"
_MAX_CHANGES = 200
_MAX_TEXT = 300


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
        """Writes the event file into `folder`, with `label` at the end of its name."""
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
            changes = list(_changes(series))
            yield from changes[:_MAX_CHANGES]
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


def _changes(series: Series) -> Iterator[str]:
    for first, last, text in series.stretches():
        span = f"step {first}" if first == last else f"steps {first}-{last}"
        shown = text if len(text) <= _MAX_TEXT else text[:_MAX_TEXT] + "..."
        yield f"  {span}: {shown if shown.isprintable() else repr(shown)}"


def viewing_hint(folder: object) -> str:
    """The command that shows traces as they are: by default TensorBoard smooths and thins them."""
    return (
        f"  tensorboard --logdir {shlex.quote(str(folder))} --samples_per_plugin scalars=1000000\n"
        "  then open http://localhost:6006/?smoothing=0&tagFilter=trace_#timeseries"
    )
