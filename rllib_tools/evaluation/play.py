"""The env runner's side of a recorded evaluation."""

import traceback
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from ray.rllib.core import COMPONENT_RL_MODULE

from rllib_tools import compat
from rllib_tools.capture import parcels
from rllib_tools.capture.listener import Listener, Source, Wants
from rllib_tools.capture.slot import Slot, Ticket
from rllib_tools.capture.tap import Tap
from rllib_tools.episodes import record
from rllib_tools.episodes.episode import Episode
from rllib_tools.episodes.values import Encoder
from rllib_tools.output.compression import compress_early

_PREPARED = "_rllib_tools_prepared_for"


@dataclass(frozen=True)
class Order:
    """What all runners are told about one evaluation.

    Attributes:
        write_below: Episodes with a lower index than this are encoded for writing.
    """

    evaluation_id: str
    fields: frozenset[str]
    write_below: float
    compression: str | None


@dataclass(frozen=True)
class Played:
    """An episode without its steps, and those as the end of its line if it is to be written."""

    summary: Episode
    steps: bytes | None


@dataclass
class Batch:
    """What came of one call to `play`."""

    played: list[Played] = field(default_factory=list)
    unstarted: list[Ticket] = field(default_factory=list)
    mail: list[parcels.Parcel] = field(default_factory=list)
    problem: str | None = None


@dataclass(frozen=True)
class Ready:
    """A prepared runner's answer: how many episodes to send it at once, at least and at most."""

    num_envs: int
    max_batch: int
    weights_version: int


def prepare(runner: Any, evaluation_id: str, connectors: dict[str, Any]) -> Ready:
    adapter = Tap.of(runner).attach()
    if getattr(runner, _PREPARED, None) is not None:
        # The last evaluation gave up on this runner, and what it logged then is not ours.
        runner.get_metrics()
    if connectors:
        runner.set_state(connectors)
        compat.freeze_filters(runner)
    setattr(runner, _PREPARED, evaluation_id)
    # RLlib holds all episodes of a `sample()` call in memory, so a batch is kept small.
    max_batch = max(4, 2 * runner.num_envs) if adapter.refills else runner.num_envs
    return Ready(runner.num_envs, max_batch, compat.weights_version(runner))


def get_weights(runner: Any) -> dict[str, Any]:
    state = runner.get_state(components=COMPONENT_RL_MODULE)
    return {COMPONENT_RL_MODULE: state[COMPONENT_RL_MODULE]}


def set_weights(runner: Any, weights: dict[str, Any]) -> bool:
    runner.set_state(weights)
    return True


def finish(runner: Any) -> Any:
    setattr(runner, _PREPARED, None)
    return runner.get_metrics()


def play(runner: Any, order: Order, tickets: list[Ticket]) -> Batch:
    """Plays these episodes. If the env fails, returns those that were finished by then."""
    if getattr(runner, _PREPARED, None) != order.evaluation_id:
        raise RuntimeError("the runner was restarted, and has lost the weights")
    tap = Tap.of(runner)
    table = _Table(tap, order, tickets)
    tap.dealer = table
    tap.listeners.append(table)
    try:
        runner.sample(num_episodes=len(tickets))
    except _InterruptedError:
        pass
    except Exception:
        failure = tap.attach().failure
        if failure is not None:
            runner.make_env()
        elif not runner.worker_index:
            raise  # a bug in the user's callback, which RLlib's own loop would raise too
        else:
            table.interrupt(traceback.format_exc())
    finally:
        tap.dealer = None
        tap.listeners.remove(table)
        for slot in tap.attach().slots:
            slot.ticket, slot.idle, slot.recording, slot.finished = None, False, None, None
        compat.drop_finished_episodes(runner)
    tap.flush()
    table.batch.unstarted = list(table.queue)
    table.batch.mail = parcels.take(runner.metrics)
    return table.batch


class _InterruptedError(Exception):
    pass


class _Table(Listener):
    """Deals one batch's tickets to sub-envs as they come free, and gathers the episodes."""

    def __init__(self, tap: Tap, order: Order, tickets: list[Ticket]) -> None:
        self.queue = deque(tickets)
        self.batch = Batch()
        self._tap = tap
        self._order = order

    def deal(self, slot: Slot) -> None:
        if slot.ticket is not None and slot.recording is not None and slot.recording.length:
            self.interrupt("RLlib ended an episode whose env did not set `__all__`")
            self.check()
        slot.ticket = self.queue.popleft() if self.queue else None
        slot.idle = slot.ticket is None
        slot.recording = None

    def interrupt(self, reason: str) -> None:
        self.batch.problem = self.batch.problem or reason

    def check(self) -> None:
        if self.batch.problem is not None:
            raise _InterruptedError

    def wants(self, source: Source, env_index: int) -> Wants | None:
        slot = self._tap.attach().slots[env_index]
        if slot.ticket is None:
            return None
        written = slot.ticket.index < self._order.write_below
        return Wants(self._order.fields, wide=True) if written else Wants()

    def on_episode(self, source: Source, episode: Episode) -> None:
        steps = None
        if episode.index is not None and episode.index < self._order.write_below:
            steps = self._tap.guard(self._encode, episode)
        summary = episode._summary()
        self.batch.played.append(Played(summary, steps))

    def _encode(self, episode: Episode) -> bytes:
        encoder = Encoder()
        steps = record.encode_steps(episode, encoder, self._order.fields)
        for topic, message in encoder.warnings().items():
            self._tap.warn(topic, message)
        return compress_early(steps, self._order.compression)
