"""The env runner's side of a recorded evaluation."""

import traceback
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from rllib_tools import compat
from rllib_tools.capture import parcels
from rllib_tools.capture.listener import Listener, Source, Wants
from rllib_tools.capture.slot import Slot, Ticket
from rllib_tools.capture.tap import Tap
from rllib_tools.episodes import record
from rllib_tools.episodes.episode import Episode
from rllib_tools.episodes.fingerprint import fingerprint
from rllib_tools.episodes.snapshot import snapshot
from rllib_tools.episodes.values import Encoder
from rllib_tools.evaluation.held_connectors import HeldConnectors
from rllib_tools.evaluation.policy_state import PolicyState
from rllib_tools.evaluation.starts import Start
from rllib_tools.evaluation.wrappers import running_statistics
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
    fresh_envs: bool


@dataclass(frozen=True)
class Played:
    """An episode without its steps, and those as the end of its line if it is to be written."""

    summary: Episode
    steps: bytes | None
    start: Start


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


@dataclass(frozen=True)
class _Prepared:
    evaluation_id: str
    connectors: HeldConnectors


def prepare(runner: Any, order: Order, policy: PolicyState) -> Ready:
    tap = Tap.of(runner)
    adapter = tap.attach()
    if getattr(runner, _PREPARED, None) is not None:
        # The last evaluation gave up on this runner, and what it logged then is not ours.
        finish(runner)
    policy.load_modules(runner)
    connectors = HeldConnectors(runner, policy.connectors, tap.warn)
    setattr(runner, _PREPARED, _Prepared(order.evaluation_id, connectors))
    for topic, warning in running_statistics(runner.env):
        tap.warn(topic, warning)
    one_each = order.fresh_envs or connectors.may_drift or not adapter.refills
    # RLlib holds all episodes of a `sample()` call in memory, so a batch is kept small.
    return Ready(runner.num_envs, runner.num_envs if one_each else max(4, 2 * runner.num_envs))


def finish(runner: Any) -> Any:
    if (prepared := getattr(runner, _PREPARED, None)) is not None:
        prepared.connectors.release()
    setattr(runner, _PREPARED, None)
    return runner.get_metrics()


def play(runner: Any, order: Order, tickets: list[Ticket]) -> Batch:
    """Plays these episodes. If the env fails, returns those that were finished by then."""
    prepared = getattr(runner, _PREPARED, None)
    if prepared is None or prepared.evaluation_id != order.evaluation_id:
        raise RuntimeError("the runner was restarted, and has lost the weights")
    tap = Tap.of(runner)
    if order.fresh_envs:
        tap.renew_env()
    prepared.connectors.set_back()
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
    batch = table.batch
    if batch.problem and table.failed_in_reset and tickets[0].seed is not None:
        batch.problem += (
            f" in reset(seed={tickets[0].seed}). If it does not take that seed, choose others, as "
            "with RecordEvaluation(seed=0), or none with seed=None."
        )
    if runner.num_envs > 1:
        prepared.connectors.check_drift()
    for played in batch.played:
        agents = played.summary.agents or {}
        prepared.connectors.check_agents(agent for agent, own in agents.items() if own["length"])
    tap.flush()
    batch.unstarted = list(table.queue)
    batch.mail = parcels.take(runner.metrics)
    return batch


class _InterruptedError(Exception):
    pass


class _Table(Listener):
    """Deals one batch's tickets to sub-envs as they come free, and gathers the episodes."""

    def __init__(self, tap: Tap, order: Order, tickets: list[Ticket]) -> None:
        self.queue = deque(tickets)
        self.batch = Batch()
        self._tap = tap
        self._order = order
        self._adapter = tap.attach()
        self._has_begun = False

    @property
    def failed_in_reset(self) -> bool:
        return self._adapter.failure is not None and not self._has_begun

    def deal(self, slot: Slot) -> None:
        if slot.ticket is not None and slot.recording is not None and slot.recording.length:
            self.interrupt("RLlib ended an episode as all its agents left, although others came")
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
        self._has_begun = True
        written = slot.ticket.index < self._order.write_below
        return Wants(self._order.fields, wide=True) if written else Wants()

    def on_episode(self, source: Source, episode: Episode) -> None:
        steps = None
        if episode.index is not None and episode.index < self._order.write_below:
            steps = self._tap.guard(self._encode, episode)
        summary = episode._summary()
        if steps is not None and "env_config" in self._order.fields:
            summary = summary._with(env_config=snapshot(self._tap.env_config))
        slot = self._adapter.slots[episode.env_index or 0]
        modules = {agent: own["module"] for agent, own in (episode.agents or {}).items()}
        start = Start(self._tap.env_version, fingerprint(slot.first_observation), modules)
        self.batch.played.append(Played(summary, steps, start))

    def _encode(self, episode: Episode) -> bytes:
        encoder = Encoder()
        steps = record.encode_steps(episode, encoder, self._order.fields)
        for topic, message in encoder.warnings().items():
            self._tap.warn(topic, message)
        return compress_early(steps, self._order.compression)
