import itertools
import math
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from rllib_tools.analysis.statistics import nan_as_lowest
from rllib_tools.callbacks.base import Callback
from rllib_tools.callbacks.options import Options, SeriesSettings, sources_of
from rllib_tools.capture.listener import Listener, Source
from rllib_tools.compat import private
from rllib_tools.compat.types import Result, Runner
from rllib_tools.episodes.episode import Episode
from rllib_tools.episodes.recording import EVERYTHING, CaptureSpec
from rllib_tools.output.tensorboard.trace import Retention, Trace, viewing_hint
from rllib_tools.output.write import Call
from rllib_tools.runtime.feature import Feature
from rllib_tools.runtime.run import LiveRun
from rllib_tools.support import arguments
from rllib_tools.support.log import logger

Scorer = Callable[[Episode], float | None]
# How many picks of a `select` function are kept for good. They may be rare, or one an iteration.
MAX_PICKS = 50
Select = Literal["any", "first", "last", "best", "worst", "longest", "shortest"] | Scorer


def _position(episode: Episode) -> float:
    """An episode's place in the order: its index in an evaluation, or else the time of its end."""
    return time.time() if episode.index is None else episode.index


# The highest score is traced. A return that is NaN is the worst there is.
SCORERS: dict[str, Scorer] = {
    "any": lambda episode: 0.0,
    "first": lambda episode: -_position(episode),
    "last": _position,
    "best": lambda episode: nan_as_lowest(episode.episode_return),
    "worst": lambda episode: -nan_as_lowest(episode.episode_return),
    "longest": lambda episode: episode.length,
    "shortest": lambda episode: -episode.length,
}


@dataclass(frozen=True, kw_only=True)
class TraceSettings(SeriesSettings):
    """The options of `TraceEpisode`.

    Args:
        select: Which episode of an iteration to trace. A function scores each `Episode`: the
            highest score is traced, and a score of None skips the episode.
        source: Whether to trace training, evaluation or both.
        every: Traces each Nth iteration and keeps them all. By default every iteration is traced,
            and the latest and the first at or after iterations 1, 2, 4, 8, ... are kept. So are the
            first 50 that a `select` function picks.
        keys: Glob patterns of the series to trace, such as "info/battery/*". By default all but
            images and wide arrays.
        exclude: Glob patterns of series to leave out.
        name: A subfolder of traces/. A second TraceEpisode in one run needs a name.
        output_dir: Replaces the run folder. Under Tune each trial gets a subfolder.
    """

    select: Select = "any"
    source: Literal["train", "evaluation", "both"] = "train"
    every: int | None = None
    name: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not callable(self.select):
            arguments.one_of("select", self.select, SCORERS)
        sources_of(self.source)
        if self.every is not None:
            arguments.whole_number("every", self.every)
        name = self.name
        is_plain = isinstance(name, str) and re.fullmatch(r"\w([\w .=+-]{0,98}\w)?", name)
        if name is not None and (not is_plain or name in ("train", "evaluation")):
            raise ValueError(
                f"name={name!r} cannot be a subfolder of traces/. Use letters, digits, _ and -, "
                "as in name='worst', and neither 'train' nor 'evaluation'."
            )


# A score, and the index negated: a tie goes to the lowest, so that the choice does not depend on
# the number of envs.
_Rank = tuple[float, int]


@dataclass(frozen=True)
class _Candidate:
    rank: _Rank
    trace: Trace


class _Selector(Listener):
    def __init__(self, settings: TraceSettings) -> None:
        self._settings = settings
        self._sources = sources_of(settings.source)
        self._is_due = True
        self._best: Episode | None = None
        self._rank: _Rank = (0, 0)
        if callable(settings.select):
            self._score, self._spec = settings.select, EVERYTHING
        else:
            selection = settings.selection
            self._score = SCORERS[settings.select]
            self._spec = CaptureSpec(selection.fields(), wide=selection.keys is not None)

    def capture_spec(self, source: Source, env_index: int) -> CaptureSpec | None:
        # For "any", the first sub-env will do. In an evaluation it may finish no episode.
        spared = self._settings.select == "any" and source == "train" and env_index > 0
        return self._spec if source in self._sources and not spared else None

    def on_notice(self, notice: object) -> None:
        """Learns whether a trace is due. Copying goes on regardless: an episode may end later."""
        self._is_due = bool(notice)

    def on_episode(self, source: Source, episode: Episode) -> None:
        if not self._is_due or episode.rewards is None:  # the latter is past the memory cap
            return
        score = self._score(episode)
        if score is None or math.isnan(score):
            return
        rank = float(score), -(episode.index or 0)
        if self._best is None or rank > self._rank:
            self._best, self._rank = episode, rank

    def collect(self) -> _Candidate | None:
        best, self._best = self._best, None
        if best is None:
            return None
        return _Candidate(self._rank, Trace.of(best, self._settings.selection))


class _Traces(Feature):
    def __init__(self, run: LiveRun, channel: str, settings: TraceSettings, owner: str) -> None:
        self._run = run
        self._channel = channel
        self._settings = settings
        self._owner = owner
        self._numbers = itertools.count()
        self._best: dict[Source, _Candidate] = {}
        self._folders: dict[Source, Retention] = {}
        self.root = run.writable_folder(settings.output_dir)
        folder = self.root / "traces" / settings.name if settings.name else self.root / "traces"
        num_picks = MAX_PICKS if callable(settings.select) else 0
        keep_first = math.inf if settings.every else num_picks
        for source in sources_of(settings.source):
            run.claim(folder / source, owner, "Give one of them a name: .options(name='second').")
            self._folders[source] = Retention(folder / source, keep_first=keep_first)
        announced = [str(other.root) for other in run.features if isinstance(other, _Traces)]
        if str(self.root) not in announced:
            logger.info("To see the traces:\n%s", viewing_hint(self.root))
        if settings.source == "train" and run.algorithm.env_runner_group is None:
            run.warn(
                "offline", "Offline training plays no episodes. Trace with source='evaluation'."
            )

    def before_iteration(self) -> None:
        iteration = self._run.iteration + 1
        if private.is_asynchronous(self._run.config):
            # The samples that APPO or IMPALA asks for now may arrive in the next iteration.
            self._announce(iteration, iteration + 1)
        else:
            self._announce(iteration)

    def before_evaluation(self) -> None:
        if not self._run.is_inside_train:
            self._announce(self._run.iteration)

    def _announce(self, *iterations: int) -> None:
        every = self._settings.every or 1
        if every > 1:
            self._run.notices.post(self._channel, any(each % every == 0 for each in iterations))

    def receive(self, source: Source, contents: _Candidate) -> None:
        if source not in self._best or contents.rank > self._best[source].rank:
            self._best[source] = contents

    def add_to_result(self, source: Source, result: Result) -> None:
        run, select = self._run, self._settings.select
        candidate, iteration = self._best.pop(source, None), run.iteration
        is_due = iteration % (self._settings.every or 1) == 0
        if candidate is None or not is_due:
            return
        run.warn.each(candidate.trace.warnings())
        chosen = select if isinstance(select, str) else f"score {candidate.rank[0]:.6g}"
        heading = f"Iteration {iteration}, {source}, selected as: {chosen}"
        folder, run_id, number = self._folders[source], run.run_id, next(self._numbers)

        def write() -> None:
            stays = folder.add(candidate.trace, run_id, iteration, heading, number)
            if not stays and callable(select):
                run.warn(
                    f"picks {self._owner}",
                    f"{self._owner} has kept {MAX_PICKS} traces. From now on it keeps the latest "
                    "and the first at or after each power of two. To keep all, set every=1.",
                )

        what = f"the trace of iteration {iteration} to {folder.folder}"
        run.writes.submit(Call(write, what, run.faults.callbacks[source], candidate.trace.size))


class TraceEpisode(Callback):
    """Shows one episode of each iteration in TensorBoard, as curves over its steps.

    Use it bare, as `.callbacks(TraceEpisode)`, or as `TraceEpisode.options(select="worst")`.
    """

    options = Options(TraceSettings)
    _settings: TraceSettings

    def _listener(self, runner: Runner) -> Listener:
        return _Selector(self._settings)

    def _feature(self, run: LiveRun, channel: str) -> Feature:
        return _Traces(run, channel, self._settings, repr(self))
