"""The listeners of one runner. Nothing that they raise reaches the runner."""

import contextlib
from collections.abc import Callable, Collection, Iterator
from typing import ParamSpec, TypeVar

from ray.rllib.utils.metrics.metrics_logger import MetricsLogger

from rllib_tools.capture import messages
from rllib_tools.capture.listener import IncidentListener, Listener, Source
from rllib_tools.episodes.codec import record
from rllib_tools.episodes.codec.values import Encoder
from rllib_tools.episodes.episode import Episode
from rllib_tools.support.log import WarnOnce, describe_failure

P = ParamSpec("P")
T = TypeVar("T")
# A finished episode that is held back, with the listeners that are to get it.
Delivery = tuple[list[Listener], Source, Episode]


class Listeners:
    """Passes a runner's episodes to its listeners, and what those collect to its logger."""

    def __init__(self, source: Source) -> None:
        self.source = source  # whether the runner is playing for training or for evaluation
        self.active: list[Listener] = []  # these are asked for a `CaptureSpec` at each reset
        self.incidents: IncidentListener | None = None  # it is not in `active`
        self._held: list[Delivery] | None = None
        self._channels: dict[str, Listener] = {}
        self._warned: set[str] = set()
        self._warnings: dict[str, str] = {}

    def add(self, name: str, listener: Listener) -> None:
        self._channels[messages.free_channel(name, self._channels)] = listener
        if isinstance(listener, IncidentListener):
            self.incidents = listener
        else:
            self.active.append(listener)

    def notify(self, channel: str, notice: object) -> None:
        if channel in self._channels:
            self.guard(self._channels[channel].on_notice, notice)

    def deliver(self, listeners: list[Listener], source: Source, episode: Episode) -> None:
        if self._held is not None:
            self._held.append((listeners, source, episode))
            return
        for listener in listeners:
            self.guard(listener.on_episode, source, episode)

    @contextlib.contextmanager
    def holding(self, complete: Callable[[Episode], Episode]) -> Iterator[None]:
        """Delivers episodes only at the end, when `complete` can add what was not yet known."""
        held: list[Delivery] = []
        self._held = held
        try:
            yield
        finally:
            self._held = None
        for listeners, source, episode in held:
            self.deliver(listeners, source, self.guard(complete, episode) or episode)

    def flush(self, metrics: MetricsLogger) -> None:
        for channel, listener in self._channels.items():
            contents = self.guard(listener.collect)
            if contents is not None:
                messages.post(metrics, messages.Message(channel, self.source, contents))
        if self._warnings:
            messages.post(metrics, messages.Message(messages.WARNINGS, self.source, self._warnings))
            self._warnings = {}

    def warn(self, topic: str, message: str) -> None:
        """Has the Algorithm's process log this once, however many runners say it."""
        if topic not in self._warned and len(self._warned) < WarnOnce.MAX_TOPICS:
            self._warned.add(topic)
            self._warnings[topic] = message

    def encode_steps(self, episode: Episode, fields: Collection[str]) -> bytes:
        encoder = Encoder()
        steps = record.encode_steps(episode, encoder, fields)
        for topic, message in encoder.warnings().items():
            self.warn(topic, message)
        return steps

    def guard(self, call: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T | None:
        """Calls a function. If that raises, it reports the exception and returns None.

        On a remote runner, an exception would cost a silent minute and the sample.
        """
        try:
            return call(*args, **kwargs)
        except Exception:
            self.report_exception(call.__qualname__)
            return None

    def report_exception(self, doing: str) -> None:
        self.warn(f"exception {doing}", describe_failure(doing))
