"""The env runner's side of a recorded evaluation."""

import traceback
from collections import deque
from dataclasses import dataclass, field

from rllib_tools.capture import messages
from rllib_tools.capture.assignment import Assignment
from rllib_tools.capture.listener import CaptureSpec, Listener, Source
from rllib_tools.capture.messages import Message
from rllib_tools.capture.slot import Slot
from rllib_tools.capture.tap import Tap
from rllib_tools.compat import private
from rllib_tools.compat.types import Result, Runner
from rllib_tools.episodes.codec import record
from rllib_tools.episodes.codec.fingerprint import fingerprint
from rllib_tools.episodes.codec.values import Encoder
from rllib_tools.episodes.episode import Episode, with_fields, without_steps
from rllib_tools.episodes.snapshot import snapshot
from rllib_tools.evaluation.held_connectors import HeldConnectors
from rllib_tools.evaluation.policy_state import PolicyState
from rllib_tools.evaluation.starts import Start
from rllib_tools.evaluation.wrappers import running_statistics
from rllib_tools.output.compression import compress_early

_PREPARED = "_rllib_tools_prepared_for"


@dataclass(frozen=True)
class EvaluationSpec:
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
    unstarted: list[Assignment] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)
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


def prepare(runner: Runner, spec: EvaluationSpec, policy: PolicyState) -> Ready:
    tap = Tap.of(runner)
    adapter = tap.attach()
    if getattr(runner, _PREPARED, None) is not None:
        # The last evaluation gave up on this runner, and what it logged then is not ours.
        finish(runner)
    policy.load_modules(runner)
    connectors = HeldConnectors(runner, policy.connectors, tap.listeners.warn)
    setattr(runner, _PREPARED, _Prepared(spec.evaluation_id, connectors))
    for topic, warning in running_statistics(tap.env):
        tap.listeners.warn(topic, warning)
    one_each = spec.fresh_envs or connectors.may_drift or not adapter.refills
    # RLlib holds all episodes of a `sample()` call in memory, so a batch is kept small.
    return Ready(runner.num_envs, runner.num_envs if one_each else max(4, 2 * runner.num_envs))


def finish(runner: Runner) -> Result:
    if (prepared := getattr(runner, _PREPARED, None)) is not None:
        prepared.connectors.release()
    setattr(runner, _PREPARED, None)
    logged: Result = runner.get_metrics()
    return logged


def play(runner: Runner, spec: EvaluationSpec, assignments: list[Assignment]) -> Batch:
    """Plays these episodes. If the env fails, returns those that were finished by then."""
    prepared = getattr(runner, _PREPARED, None)
    if prepared is None or prepared.evaluation_id != spec.evaluation_id:
        raise RuntimeError("the runner was restarted, and has lost the weights")
    tap = Tap.of(runner)
    if spec.fresh_envs:
        tap.renew_env()
    prepared.connectors.set_back()
    assigner = _BatchAssigner(tap, spec, assignments)
    tap.assigner = assigner
    tap.listeners.active.append(assigner)
    try:
        runner.sample(num_episodes=len(assignments))
    except _InterruptedError:
        pass
    except Exception:
        failure = tap.attach().failure
        if failure is not None:
            runner.make_env()
        elif not runner.worker_index:
            raise  # a bug in the user's callback, which RLlib's own loop would raise too
        else:
            assigner.interrupt(traceback.format_exc())
    finally:
        tap.assigner = None
        tap.listeners.active.remove(assigner)
        for slot in tap.attach().slots:
            slot.assign(None)
        private.drop_finished_episodes(runner)
    batch = assigner.batch
    if batch.problem and assigner.failed_in_reset and assignments[0].seed is not None:
        batch.problem += (
            f" in reset(seed={assignments[0].seed}). If it does not take that seed, choose "
            "others, as with RecordEvaluation(seed=0), or none with seed=None."
        )
    if runner.num_envs > 1:
        prepared.connectors.check_drift()
    for played in batch.played:
        agents = played.summary.agents or {}
        prepared.connectors.check_agents(agent for agent, own in agents.items() if own["length"])
    tap.flush()
    batch.unstarted = list(assigner.queue)
    batch.messages = messages.take(runner.metrics)
    return batch


class _InterruptedError(Exception):
    pass


class _BatchAssigner(Listener):
    """Assigns one batch's episodes to sub-envs as they come free, and gathers them."""

    def __init__(self, tap: Tap, spec: EvaluationSpec, assignments: list[Assignment]) -> None:
        self.queue = deque(assignments)
        self.batch = Batch()
        self._tap = tap
        self._spec = spec
        self._adapter = tap.attach()
        self._has_begun = False

    @property
    def failed_in_reset(self) -> bool:
        return self._adapter.failure is not None and not self._has_begun

    def assign(self, slot: Slot) -> None:
        if slot.assignment is not None and slot.recording is not None and slot.recording.length:
            self.interrupt("RLlib ended an episode as all its agents left, although others came")
            self.check()
        assignment = self.queue.popleft() if self.queue else None
        slot.assign(assignment, idle=assignment is None)

    def interrupt(self, reason: str) -> None:
        self.batch.problem = self.batch.problem or reason

    def check(self) -> None:
        if self.batch.problem is not None:
            raise _InterruptedError

    def capture_spec(self, source: Source, env_index: int) -> CaptureSpec | None:
        slot = self._tap.attach().slots[env_index]
        if slot.assignment is None:
            return None
        self._has_begun = True
        written = slot.assignment.index < self._spec.write_below
        return CaptureSpec(self._spec.fields, wide=True) if written else CaptureSpec()

    def on_episode(self, source: Source, episode: Episode) -> None:
        steps = None
        if episode.index is not None and episode.index < self._spec.write_below:
            steps = self._tap.listeners.guard(self._encode, episode)
        summary = without_steps(episode)
        if steps is not None and "env_config" in self._spec.fields:
            summary = with_fields(summary, env_config=snapshot(self._tap.env_config))
        slot = self._adapter.slots[episode.env_index or 0]
        modules = {agent: own["module"] for agent, own in (episode.agents or {}).items()}
        start = Start(self._tap.env_version, fingerprint(slot.first_observation), modules)
        self.batch.played.append(Played(summary, steps, start))

    def _encode(self, episode: Episode) -> bytes:
        encoder = Encoder()
        steps = record.encode_steps(episode, encoder, self._spec.fields)
        for topic, message in encoder.warnings().items():
            self._tap.listeners.warn(topic, message)
        return compress_early(steps, self._spec.compression)
