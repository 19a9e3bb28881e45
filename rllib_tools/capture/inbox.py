"""Where runners hand in incidents, which cannot wait for `sample()` to return: it may never.

A runner first asks, and sends an episode only if there is room. With remote runners the inbox is a
Ray actor, so this module loads neither RLlib nor torch.
"""

import threading
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from rllib_tools.episodes.episode import Episode

# For each reason, so that a condition that often holds leaves room for a crash.
MAX_BYTES = 250 * 10**6

TIMEOUT = 30.0

# By source and reason.
Counts = Counter[tuple[str, str]]


@dataclass(frozen=True)
class Request:
    """Asks for room for one incident.

    Attributes:
        final_of: If the run is ending, the iteration in which this incident found no room. One
            such incident is taken past all limits, unless it is too old to be the cause.
    """

    source: str
    reason: str
    env_digest: str
    final_of: int | None = None


@dataclass(frozen=True)
class Answer:
    iteration: int | None
    has_room: bool = False
    needs_env: bool = False


@dataclass(frozen=True)
class Incident:
    """An episode without its steps, those as the end of its line, and perhaps its env's pickle."""

    summary: Episode
    steps: bytes
    headline: str
    env: bytes | None


@dataclass
class Contents:
    """What has come in since the last look.

    Attributes:
        counts: Of all incidents, kept or not.
        full: The reasons whose bytes have run out.
    """

    incidents: list[Incident] = field(default_factory=list)
    counts: Counts = field(default_factory=Counter)
    full: set[str] = field(default_factory=set)


class Inbox:
    """Takes `limit` incidents for each reason and iteration, from any thread.

    Args:
        on_delivery: Is called once there is an incident to take.
    """

    def __init__(self, limit: int, on_delivery: Callable[[], None] | None = None) -> None:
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

    def open(self, iterations: Mapping[str, int], bytes_used: Mapping[str, int]) -> None:
        """Says to which iteration each source's incidents belong, and what the run has stored."""
        with self._changed:
            self._iterations.update(iterations)
            self._bytes |= Counter(bytes_used)
            self._has_final = False
            for key in [key for key in self._granted if key[0] not in self._iterations.values()]:
                del self._granted[key]

    def count(self, counts: Counts) -> None:
        with self._changed:
            self._contents.counts += counts

    def ask(self, request: Request, counts: Counts) -> Answer:
        with self._changed:
            self._contents.counts += counts
            if (iteration := self._iterations.get(request.source)) is None:
                return Answer(None)
            if request.final_of is not None:
                has_room = not self._has_final and request.final_of >= iteration - 1
                self._has_final |= has_room
                iteration = request.final_of
            else:
                key = iteration, request.reason
                has_room = self._granted[key] < self._limit and request.reason not in self._full
                self._granted[key] += has_room
            return Answer(iteration, has_room, request.env_digest not in self._envs)

    def deliver(self, incident: Incident, is_final: bool) -> bool:
        """Returns whether it fits into the run's bytes."""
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
        """Returns whether there is an incident to take."""
        with self._changed:
            return self._changed.wait_for(lambda: bool(self._contents.incidents), seconds)


def size_of(incident: Incident) -> int:
    """About what its file takes. A summary has some 1,000 bytes besides these."""
    summary = incident.summary
    return len(incident.steps) + len(repr((summary.error, summary.rng_state))) + 1000


class RemoteInbox(Inbox):
    """An inbox in a process of its own on this node. Each call waits for its answer."""

    def __init__(self, limit: int) -> None:
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        # One thread is taken up by `wait`.
        options = {"num_cpus": 0, "max_concurrency": 2, "max_restarts": -1}
        self._actor: Any = (
            ray.remote(Inbox).options(scheduling_strategy=here, **options).remote(limit)
        )

    def open(self, iterations: Mapping[str, int], bytes_used: Mapping[str, int]) -> None:
        self._call("open", iterations, bytes_used)

    def count(self, counts: Counts) -> None:
        self._call("count", counts)

    def ask(self, request: Request, counts: Counts) -> Answer:
        answer: Answer = self._call("ask", request, counts)
        return answer

    def deliver(self, incident: Incident, is_final: bool) -> bool:
        return bool(self._call("deliver", incident, is_final))

    def take(self) -> Contents:
        contents: Contents = self._call("take")
        return contents

    def wait(self, seconds: float) -> bool:
        # A thread that is inside `ray.get` when Ray shuts down can crash the process.
        return bool(self._actor.wait.remote(seconds).future().result())

    def close(self) -> None:
        ray.kill(self._actor)

    def _call(self, method: str, *args: object) -> Any:
        return ray.get(getattr(self._actor, method).remote(*args), timeout=TIMEOUT)
