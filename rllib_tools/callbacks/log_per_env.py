import uuid
from collections import defaultdict
from dataclasses import dataclass

from rllib_tools.callbacks.base import Callback
from rllib_tools.callbacks.options import Options, SeriesSettings
from rllib_tools.capture.listener import Listener, Source, Step
from rllib_tools.compat.types import Result, Runner
from rllib_tools.episodes.episode import Episode
from rllib_tools.episodes.infos import last_infos
from rllib_tools.episodes.recording import CaptureSpec
from rllib_tools.episodes.series.flatten import flatten
from rllib_tools.episodes.stacking import as_float
from rllib_tools.output.folder import Folder
from rllib_tools.output.journal import Append, EventJournal
from rllib_tools.output.tensorboard import events
from rllib_tools.runtime.feature import Feature
from rllib_tools.runtime.run import LiveRun
from rllib_tools.support import arguments

# TensorBoard has seven colours, and selects no run once there are 500.
MAX_ENVS = 64


@dataclass(frozen=True, kw_only=True)
class PerEnvSettings(SeriesSettings):
    """The options of `LogPerEnv`.

    Args:
        keys: Glob patterns of the info values to chart. By default every number in the infos.
        exclude: Glob patterns of info values to leave out.
        every_steps: Also charts the reward and the info values at every Nth step of each sub-env.
        output_dir: Replaces the run folder. Under Tune each trial gets a subfolder.
    """

    every_steps: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.every_steps is not None:
            arguments.whole_number("every_steps", self.every_steps)


@dataclass(frozen=True)
class _Points:
    runner: int
    life: str  # differs after a restart of the runner, which counts steps from 0 again
    by_env: dict[int, list[tuple[int, dict[str, float]]]]  # step counts, with the values at each
    warnings: dict[str, str]


class _Sampler(Listener):
    def __init__(self, settings: PerEnvSettings, runner: Runner) -> None:
        self._selection = settings.selection
        self._every = settings.every_steps
        self._runner = runner.worker_index or 0
        self._multi_agent = runner.config.is_multi_agent
        on_earlier_runners = max(0, self._runner - 1) * runner.num_envs
        self._num_charted = MAX_ENVS - on_earlier_runners
        self._spec = CaptureSpec(
            frozenset({"infos"}), wide=settings.keys is not None, steps=bool(self._every)
        )
        self._life = uuid.uuid4().hex
        self._steps: dict[int, int] = defaultdict(int)
        self._own: dict[int, list[tuple[int, dict[str, float]]]] = defaultdict(list)
        # Infos whose numbers `collect` adds to a point: its values, their tags' group, the info.
        self._infos: list[tuple[dict[str, float], str, object]] = []

    def capture_spec(self, source: Source, env_index: int) -> CaptureSpec | None:
        return self._spec if source == "train" and env_index < self._num_charted else None

    def on_step(self, source: Source, step: Step) -> None:
        self._steps[step.env] += 1
        if self._steps[step.env] % (self._every or 1) == 0:
            rewards = step.reward.values() if self._multi_agent else [step.reward]
            values = {"per_env_step/reward": sum(map(as_float, rewards))}
            self._own[step.env].append((self._steps[step.env], values))
            self._infos.append((values, "per_env_step", step.info))

    def on_episode(self, source: Source, episode: Episode) -> None:
        env = episode.env_index or 0
        if not self._every:
            self._steps[env] += episode.length
        start = self._steps[env] - episode.length
        totals = {"per_env/return": episode.episode_return, "per_env/length": episode.length}
        points = {episode.length: totals}
        for step, info in last_infos(episode):
            self._infos.append((points.setdefault(step, {}), "per_env", info))
        self._own[env] += [(start + step, points[step]) for step in sorted(points)]

    def collect(self) -> _Points | None:
        own, self._own = self._own, defaultdict(list)
        waiting, self._infos = self._infos, []
        warnings: dict[str, str] = {}
        if waiting:
            # Flattened together, as if they were the infos of one episode.
            together = Episode(
                infos=[info for _, _, info in waiting], agents={} if self._multi_agent else None
            )
            flat = flatten(together, self._selection)
            warnings = flat.warnings()
            for name, series in flat.numbers.items():
                for at, value in zip(series.steps.tolist(), series.values.tolist(), strict=True):
                    values, group, _ = waiting[at]
                    values[f"{group}/{name}"] = value
        return _Points(self._runner, self._life, dict(own), warnings) if own else None


class _Curves(Feature):
    def __init__(self, run: LiveRun, channel: str, folder: Folder) -> None:
        self._run = run
        self._folder = folder
        self._journals: dict[str, EventJournal] = {}
        self._events: dict[str, list[bytes]] = defaultdict(list)
        # For each curve: the runner's life, the step at which that life began, and the last step.
        self._clocks = run.saved[channel] = {}
        config = run.config
        envs = config.num_envs_per_env_runner
        total = max(1, config.num_env_runners) * envs
        if total > MAX_ENVS:
            first_runner = 1 if config.num_env_runners else 0
            runner = first_runner + MAX_ENVS // envs
            self._run.warn(
                "too many envs",
                f"LogPerEnv charts the first {MAX_ENVS} of {total} sub-envs. It leaves out "
                f"runner_{runner}_env_{MAX_ENVS % envs} and all after it.",
            )

    def receive(self, source: Source, contents: _Points) -> None:
        self._run.warn.each(contents.warnings)
        for env, points in contents.by_env.items():
            name = f"runner_{contents.runner}_env_{env}"
            life, start, latest = self._clocks.get(name, (None, 0, 0))
            if life != contents.life:  # a restarted runner counts from 0 again
                start = latest
            self._events[name] += [events.point(start + step, values) for step, values in points]
            latest = start + max(step for step, _ in points)
            self._clocks[name] = [contents.life, start, latest]

    def add_to_result(self, source: Source, result: Result) -> None:
        if source != "train":
            return
        waiting, self._events = self._events, defaultdict(list)
        run = self._run
        for name, points in waiting.items():
            journal = self._journals.setdefault(name, EventJournal(self._folder / name, run.run_id))
            tally = run.faults.callbacks[source]
            run.writes.submit(Append(journal, b"".join(points), "a sub-env's curves", tally))


class LogPerEnv(Callback):
    """Charts each training sub-env as a separate TensorBoard run, against its own step count."""

    options = Options(PerEnvSettings)
    _settings: PerEnvSettings

    def _listener(self, runner: Runner) -> Listener:
        return _Sampler(self._settings, runner)

    def _feature(self, run: LiveRun, channel: str) -> Feature:
        folder = run.writable_folder(self._settings.output_dir) / "per_env"
        return _Curves(run, channel, run.claim(folder, repr(self)))
