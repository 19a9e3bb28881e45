"""Decides what to send to a tracker, from the files that the run has written."""

import contextlib
import functools
import math
import posixpath
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import ray
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from rllib_tools.analysis.query.picking import Episodes, NoMatchError, Query, Scope
from rllib_tools.analysis.replay import replaying, video
from rllib_tools.analysis.replay.envs import Recipe
from rllib_tools.analysis.tables import listing
from rllib_tools.analysis.tables.showing import series_names
from rllib_tools.analysis.tables.step_table import Flattener
from rllib_tools.callbacks.trace_episode import SCORERS, Select, TraceSettings
from rllib_tools.capture.env_pickle import recipe_of
from rllib_tools.episodes.codec.record import SUMMARY, WHOLE
from rllib_tools.episodes.episode import Episode, recorded_field
from rllib_tools.episodes.naming import Selection
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.episodes.series.flatten import Flat, Series, flatten
from rllib_tools.integrations.sources import Sources, Stored
from rllib_tools.output.tensorboard.trace import read_trace
from rllib_tools.support import arguments, imports
from rllib_tools.support.log import WarnOnce, describe_failure, logger
from rllib_tools.support.progress import untracked
from rllib_tools.viewer.report import write_report

# How many values of one episode are sent. MLflow takes about 12 s for so many.
MAX_VALUES = 100_000
_MAX_SECONDS = 300


class EpisodeSeries(NamedTuple):
    source: str  # `train` or `evaluation`, after the name of a `TraceEpisode` that has one
    label: str  # such as `iter_000004`. No other episode of this source has it
    series: dict[str, Series]

    def as_table(self) -> "Table":
        """A row for each step, with None where a series has no value."""
        rows: dict[int, dict[str, Any]] = {}
        blank = dict.fromkeys(self.series)
        for name, (steps, values) in self.series.items():
            for step, value in zip(steps.tolist(), values.tolist(), strict=True):
                if step not in rows:
                    rows[step] = {"iteration": self.label, "step": step, **blank}
                rows[step][name] = value
        in_order = [rows[step] for step in sorted(rows)]
        return Table(f"episode_steps/{self.source}", self.label, in_order)


class Table(NamedTuple):
    """Rows of one kind, such as `episodes`, from the file that `label` names."""

    name: str
    label: str
    rows: list[dict[str, Any]]

    @property
    def columns(self) -> list[str]:
        return list({name: None for row in self.rows for name in row})


class Video(NamedTuple):
    label: str
    mp4: bytes


class File(NamedTuple):
    name: str
    data: bytes


Item: TypeAlias = EpisodeSeries | Table | Video | File


@dataclass(frozen=True)
class FeedSettings:
    every: int | None = None
    select: Select = "worst"
    keys: Sequence[str] | None = None
    video: bool = False

    def __post_init__(self) -> None:
        if self.every is not None:
            arguments.whole_number("every", self.every)
        if not callable(self.select):
            arguments.one_of("select", self.select, SCORERS)
        if self.keys is not None:
            vars(self)["keys"] = arguments.strings("keys", self.keys, "['info/*']")
        arguments.flag("video", self.video)
        if self.video:
            imports.need("imageio_ffmpeg", "video")


class Feed:
    """Sends what one run writes. Each file is looked at once, and a failure costs only that one.

    `old_files` are the paths of files from before a restore, which are not sent again.
    """

    def __init__(
        self,
        sources: Sources,
        settings: FeedSettings,
        send: Callable[[Item], None],
        old_files: Iterable[str] = (),
    ) -> None:
        self.sources = sources
        self._settings, self._send = settings, send
        self._selection = Selection(None if settings.keys is None else tuple(settings.keys))
        self._seen = set(old_files)
        # The bit lengths of the iterations whose episode was sent: 1, 2-3, 4-7 and so on.
        self._sent_at: set[int] = set()
        self._unsent: Stored | None = None
        self._warn = WarnOnce()
        self._num_failures = 0
        tracing = sources.settings(TraceSettings)
        # A trace of training cannot be played again, so a video needs an evaluation's episode.
        is_traced = any(each.source != "train" or not settings.video for each in tracing)
        self._picks_episodes = not is_traced
        if settings.every and any(each.every is None for each in tracing):
            self._warn(
                "every",
                "TraceEpisode may replace a trace before the tracker gets it. Give it "
                f"every={settings.every} too.",
            )

    def send_new(self, up_to: float = math.inf) -> None:
        for each in self._new(self.sources.evaluations(), up_to):
            with self._guarded("Sending an evaluation"):
                self._send_evaluation(each)
        every, traces = self._settings.every, self.sources.traces()
        due = [t for t in traces if (t.iteration % every == 0 if every else not t.is_passing)]
        self._send_traces(self._new(due, up_to))
        with self._guarded("Sending incidents"):
            self._send_incidents(self._new(self.sources.incidents(), up_to))

    def finish(self) -> None:
        self.send_new()
        if self._settings.every is None:
            self._send_traces(self._new(list(self.sources.traces()), math.inf))
            if self._unsent is not None:
                with self._guarded("Sending an evaluation"):
                    self._send_picked(self._unsent)
        with self._guarded("Sending best.json"):
            best = self.sources.best_json()
            if best is not None:
                self._send(File("best.json", best))
        with self._guarded("Sending the report"):
            self._send_report()
        if self._num_failures:
            logger.warning("%d things of this run did not reach the tracker.", self._num_failures)

    def _new(self, stored: list[Stored], up_to: float) -> list[Stored]:
        """The files that have not been looked at yet, which now count as seen."""
        new = [e for e in stored if e.iteration <= up_to and e.file.path not in self._seen]
        self._seen.update(each.file.path for each in new)
        return new

    @contextlib.contextmanager
    def _guarded(self, doing: str) -> Iterator[None]:
        try:
            yield
        except BaseException:  # this is the worker's thread, which gets no signals
            self._num_failures += 1
            self._warn(doing, describe_failure(f"{doing} to the tracker"))

    def _open(self, stored: Stored) -> tuple[Episodes, list[Entry]]:
        """Opens a file, and lists this run's episodes in it. Other runs may share the folder."""
        episodes, run_id = Episodes(stored.file, untracked), self.sources.run_id()
        return episodes, [entry for entry in episodes.stored if entry.run_id == run_id]

    def _send_evaluation(self, stored: Stored) -> None:
        episodes, entries = self._open(stored)
        if not entries:
            return
        rows = listing.episode_rows(episodes, dict.fromkeys(entries))
        for row, entry in zip(rows, entries, strict=True):
            del row["first_step"]
            row |= {f"return/{each.name}": each.episode_return for each in entry.agents or ()}
        self._send(Table("episodes", stored.label, rows))
        if not self._picks_episodes:
            return
        self._unsent = stored
        every, band = self._settings.every, stored.iteration.bit_length()
        if stored.iteration % every == 0 if every else band not in self._sent_at:
            self._sent_at.add(band)
            self._send_picked(stored)

    def _send_picked(self, stored: Stored) -> None:
        self._unsent = None
        episodes, entries = self._open(stored)
        select = self._settings.select
        scorer, parts = (select, WHOLE) if callable(select) else (SCORERS[select], SUMMARY)
        scores = {entry: scorer(each) for entry, each in episodes.loader.load(entries, None, parts)}
        scored = {e: n for e, n in scores.items() if n is not None and not math.isnan(n)}
        if scored:
            picked = max(scored, key=scored.__getitem__)
            episode = episodes.load_one(picked)
            self._send_series("evaluation", stored.label, flatten(episode, self._selection))
            self._send_video(stored.label, episode)

    def _send_traces(self, traces: list[Stored]) -> None:
        for each in traces:
            with self._guarded("Sending a trace"):
                self._send_trace(each)

    def _send_trace(self, stored: Stored) -> None:
        numbers, episode_id = read_trace(stored.file)
        selection, multi_agent = self._selection, self.sources.config.is_multi_agent
        wanted = {k: v for k, v in numbers.items() if selection.allows(k, multi_agent)}
        flat = Flat(wanted, complaints=selection.complaints(numbers, multi_agent))
        self._send_series(stored.source, stored.label, flat)
        if not self._settings.video or not stored.source.endswith("evaluation"):
            return
        if episode_id is None:
            self._warn("old trace", "A trace that version 0.2.0 or earlier wrote gets no video.")
            return
        label = posixpath.join(posixpath.dirname(stored.source), stored.label)
        self._send_video(label, self._recorded(stored.iteration, episode_id))

    def _recorded(self, iteration: int, episode_id: str) -> Episode:
        for stored in self.sources.evaluations():
            if stored.iteration == iteration:
                episodes, _ = self._open(stored)
                with contextlib.suppress(NoMatchError):
                    entries = episodes.pick(Query(ids=[episode_id]), Scope.STORED)
                    return episodes.load_one(entries[0])
        raise ValueError("A video needs the traced episode's record, from RecordEvaluation.")

    def _send_series(self, source: str, label: str, flat: Flat) -> None:
        self._warn.each(flat.warnings())
        names = [name for name in series_names(flat) if name in flat.numbers]
        series: dict[str, Series] = {}
        num_values = 0
        for name in names:
            num_values += len(flat.numbers[name].steps)
            if series and num_values > MAX_VALUES:
                break
            series[name] = flat.numbers[name]
        rest = names[len(series) :]
        if rest:
            self._warn(
                "values",
                f"The tracker gets {MAX_VALUES:,} values of an episode, which leaves out "
                f"{arguments.listing(rest, 8)}. Pick series with keys=.",
            )
        if series:
            self._send(EpisodeSeries(source, label, series))

    def _send_video(self, label: str, episode: Episode) -> None:
        if self._settings.video:
            with self._guarded("Sending a video"):
                self._send(Video(label, _film_in_task(episode, self.sources.config)))

    def _send_incidents(self, new: list[Stored]) -> None:
        rows: list[dict[str, Any]] = []
        for episodes, entries in map(self._open, new):
            errors = (each.error or {} for each in episodes.load(entries, parts=SUMMARY))
            for row, error in zip(listing.incident_rows(episodes, entries), errors, strict=True):
                rows.append({**row, "traceback": error.get("traceback", "")})
        if rows:
            self._send(Table("incidents", new[-1].label, rows))

    def _send_report(self) -> None:
        if self.sources.evaluations():
            pick, folder = Query(trials=[self.sources.run_id()]), self.sources.episodes_folder
            with tempfile.TemporaryDirectory() as scratch:
                page = Path(scratch, "report.html")
                write_report(folder, pick, Flattener(self._settings.keys), str(page), untracked)
                self._send(File(page.name, page.read_bytes()))


def _film_in_task(episode: Episode, config: AlgorithmConfig) -> bytes:
    """An MP4 of a replay in a Ray task, where an env that crashes or hangs harms nothing.

    The env is that of the config in memory, so no file is unpickled.
    """
    recorded_field(episode, "actions")
    evaluation = config.get_evaluation_config_object() or config
    recipe = Recipe(**recipe_of(evaluation, dict(evaluation.env_config)))
    task = ray.remote(num_cpus=0, max_calls=1, max_retries=0)(_film).remote(episode, recipe)
    try:
        mp4: bytes = ray.get(task, timeout=_MAX_SECONDS)
    except TimeoutError:
        ray.cancel(task, force=True)
        raise
    return mp4


def _film(episode: Episode, recipe: Recipe) -> bytes:
    video.prepare_rendering()
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "episode.mp4")
        mismatch, _ = replaying.check(episode, recipe, functools.partial(video.filming, str(path)))
        if mismatch.course is not None:
            raise ValueError(
                f"No video, since a replay differs from the record at step {mismatch.course.step}. "
                "`rllib-tools replay` says why."
            )
        return path.read_bytes()
