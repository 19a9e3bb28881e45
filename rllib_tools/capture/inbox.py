"""Where runners hand in incidents, which cannot wait for `sample()` to return: it may never.

A runner first asks, and sends an episode only if there is room. With remote runners the inbox is a
Ray actor, so this module loads neither RLlib nor torch.
"""

import contextlib
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from rllib_tools.episodes.episode import Episode

# For each reason, so that a condition that often holds leaves room for a crash.
MAX_BYTES = 250 * 10**6

# Seconds to wait for the actor's answer, or for a new actor.
TIMEOUT = 30.0

# Numbers of incidents by source and reason.
Counts = Counter[tuple[str, str]]


@dataclass(frozen=True)
class Answer:
    iteration: int | None  # to which the incident belongs. None before the first
    has_room: bool = False
    needs_env: bool = False  # whether the pickle of this env has not been handed in yet


@dataclass(frozen=True)
class Incident:
    """A kept episode on its way to the Algorithm's process."""

    summary: Episode
    steps: bytes  # encoded as the end of the episode's line
    headline: str
    env: bytes | None  # the pickle of its env, if that is needed


@dataclass
class Contents:
    """The incidents and counts that have arrived since the last `take`."""

    incidents: list[Incident] = field(default_factory=list)
    counts: Counts = field(default_factory=Counter)  # of all incidents, kept or not
    full: set[str] = field(default_factory=set)  # the reasons that have used up their `MAX_BYTES`


class Inbox:
    """Takes `limit` incidents for each reason and iteration, from any thread.

    It calls `on_delivery` once there is an incident to take. `opened` has the last arguments of
    `open`, for an inbox that replaces a dead one.
    """

    def __init__(
        self,
        limit: int,
        on_delivery: Callable[[], None] | None = None,
        opened: tuple[Mapping[str, int], Mapping[str, int]] | None = None,
    ) -> None:
        self._limit = limit
        self._on_delivery = on_delivery
        self._changed = threading.Condition()
        self._contents = Contents()
        self._iterations: dict[str, int] = {}
        self._granted: Counter[tuple[int, str]] = Counter()
        self._bytes: Counter[str] = Counter()
        self._full: set[str] = set()
        self._envs: set[str] = set()
        self._has_final = False
        if opened is not None:
            self.open(*opened)

    def open(self, iterations: Mapping[str, int], bytes_used: Mapping[str, int]) -> None:
        """Says to which iteration each source's incidents belong, and what the run has stored."""
        with self._changed:
            self._iterations.update(iterations)
            self._bytes |= Counter(bytes_used)  # the larger of each
            self._has_final = False
            for key in [key for key in self._granted if key[0] not in self._iterations.values()]:
                del self._granted[key]

    def count(self, counts: Counts) -> None:
        with self._changed:
            self._contents.counts += counts

    def ask(
        self, counts: Counts, source: str, reason: str, env_digest: str, final_of: int | None
    ) -> Answer:
        """Takes the runner's counts, and says whether there is room for one more incident.

        If the run is ending, `final_of` is the iteration in which this incident found no room. One
        such incident is taken past all limits, unless it is too old to be the cause.
        """
        with self._changed:
            self._contents.counts += counts
            iteration = self._iterations.get(source)
            if iteration is None:
                return Answer(None)
            if final_of is not None:
                has_room = not self._has_final and final_of >= iteration - 1
                if has_room:
                    self._has_final = True
                iteration = final_of
            else:
                key = iteration, reason
                has_room = self._granted[key] < self._limit and reason not in self._full
                if has_room:
                    self._granted[key] += 1
            return Answer(iteration, has_room, env_digest not in self._envs)

    def deliver(self, incident: Incident, is_final: bool) -> bool:
        """Takes an incident that was granted room, and returns whether it fits the run's bytes."""
        reason, size = str(incident.summary.incident), size_of(incident)
        with self._changed:
            if not is_final and self._bytes[reason] + size > MAX_BYTES:
                self._full.add(reason)
                self._contents.full.add(reason)
                return False
            self._bytes[reason] += size
            self._envs.add(str(incident.summary.env_digest))
            self._contents.incidents.append(incident)
            self._changed.notify_all()
        if self._on_delivery is not None:
            self._on_delivery()
        return True

    def take(self) -> Contents:
        with self._changed:
            contents, self._contents = self._contents, Contents()
            return contents

    def wait(self, seconds: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: bool(self._contents.incidents), seconds)


def size_of(incident: Incident) -> int:
    """Estimates the size of the incident's file. The rest of a summary takes about 1,000 bytes."""
    summary = incident.summary
    return len(incident.steps) + len(repr((summary.error, summary.rng_state))) + 1000


def _forwarded(method: str) -> Any:
    return lambda self, *args: self._call(method, *args)


class RemoteInbox(Inbox):
    """An inbox in an actor on this node. Each call waits for its answer.

    If the actor dies, the object that started it starts another under the same name, and calls
    `on_restart`. The copies that runners hold find it by that name, so they need no notice in the
    middle of a `sample()`.
    """

    # Only the object in the Algorithm's process starts actors. Runners get copies without this.
    _is_host = False

    def __init__(self, limit: int, on_restart: Callable[[], None]) -> None:
        self._name = f"rllib_tools inbox {uuid.uuid4().hex}"
        self._namespace = ray.get_runtime_context().namespace
        self._limit = limit
        self._on_restart = on_restart
        self._lock = threading.Lock()
        self._is_host, self._is_closed = True, False
        self._iterations: dict[str, int] = {}
        self._bytes_used: dict[str, int] = {}
        self._actor = self._start_actor()

    def __getstate__(self) -> dict[str, object]:
        return {"_name": self._name, "_namespace": self._namespace, "_actor": self._actor}

    def open(self, iterations: Mapping[str, int], bytes_used: Mapping[str, int]) -> None:
        self._iterations.update(iterations)
        self._bytes_used.update(bytes_used)
        self._call("open", iterations, bytes_used)

    count = _forwarded("count")
    ask = _forwarded("ask")
    deliver = _forwarded("deliver")
    take = _forwarded("take")

    def wait(self, seconds: float) -> bool:
        actor = self._actor
        try:
            # A thread that is inside `ray.get` when Ray shuts down can crash the process.
            return bool(actor.wait.remote(seconds).future().result())
        except ray.exceptions.RayActorError:
            if not self._reconnect(actor):
                raise
            return False

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            ray.kill(self._actor)

    def _call(self, method: str, *args: object) -> Any:
        deadline = time.monotonic() + TIMEOUT
        while True:
            actor = self._actor
            try:
                return ray.get(getattr(actor, method).remote(*args), timeout=TIMEOUT)
            except ray.exceptions.RayActorError:
                if time.monotonic() > deadline or not self._reconnect(actor):
                    raise

    def _reconnect(self, dead: Any) -> bool:
        """Moves on from an actor that has died. Returns False if the inbox is closed."""
        time.sleep(0.1)  # Ray takes a moment to free the name
        if not self._is_host:
            with contextlib.suppress(ValueError):  # there is no new one yet
                self._actor = ray.get_actor(self._name, self._namespace)
            return True
        with self._lock:
            if self._is_closed or not ray.is_initialized():
                return False
            if self._actor is dead:  # or another thread has been here
                self._actor = self._start_actor()
                self._on_restart()
        return True

    def _start_actor(self) -> Any:
        """Starts an actor that is open as the last one was. Ray's own restart would forget that."""
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        actor_class = ray.remote(Inbox).options(
            name=self._name,
            get_if_exists=True,
            num_cpus=0,
            max_concurrency=2,  # one thread is taken up by `wait`
            scheduling_strategy=here,
        )
        opened = dict(self._iterations), dict(self._bytes_used)
        return actor_class.remote(self._limit, None, opened)
