"""The env runner's side of `RecordIncidents`."""

from collections import Counter, deque
from collections.abc import Callable, Collection

import ray

from rllib_tools.capture.env_pickle import pickle_env
from rllib_tools.capture.inbox import Answer, Counts, Inbox, Incident
from rllib_tools.capture.listener import IncidentListener, InfiniteObservations, Judge
from rllib_tools.capture.tap import Tap
from rllib_tools.compat import patches
from rllib_tools.episodes.episode import STEP_FIELDS, Episode, with_fields, without_steps
from rllib_tools.episodes.incidents import headline
from rllib_tools.episodes.recording import CaptureSpec
from rllib_tools.episodes.snapshot import snapshot
from rllib_tools.output.episode_files import compress

# The message of a runner that needs the inbox, and the notice that an iteration has raised.
NO_INBOX = "no inbox"
RUN_IS_ENDING = "the run is ending"


class IncidentSender(IncidentListener):
    when: str | None = None  # the condition, if it is text

    def __init__(
        self,
        tap: Tap,
        new_judge: Callable[[], Judge] | None,
        fields: Collection[str],
        compression: str | None,
        *,
        keeps_env: bool,
    ) -> None:
        self.new_judge = new_judge
        self.infinity = InfiniteObservations(tap.listeners.warn)
        copied = STEP_FIELDS if new_judge else (*fields, "actions")
        self.spec = CaptureSpec(frozenset(copied), wide=True)
        self.kept_ids = deque(maxlen=1000)
        self._tap = tap
        self._fields = fields
        self._compression = compression
        self._keeps_env = keeps_env
        self._inbox: Inbox | None = None
        self._unsent: Counts = Counter()
        self._iteration: int | None = None
        # The reasons that the inbox has had no room for since this `sample()` began.
        self._refused: set[str] = set()
        self._latest_unkept: Episode | None = None
        patches.after_failed_sample(tap.runner, lambda: tap.listeners.guard(self._after_failure))

    def on_notice(self, notice: object) -> None:
        if isinstance(notice, Inbox):
            self._inbox = notice
            self._latest_unkept = None  # it may be of the trial that had this runner before
        elif notice == RUN_IS_ENDING:
            self._send_latest()

    def on_incident(self, episode: Episode, is_new: bool) -> bool:
        reason = str(episode.incident)
        if reason == "condition":
            episode = with_fields(episode, when=self.when)
        if is_new:
            self._unsent[episode.source, reason] += 1
        # After an exception there may be no later chance to send the counts.
        is_worth_asking = reason not in self._refused or reason == "exception"
        kept = is_worth_asking and self._offer(episode)
        if not kept:
            self._refused.add(reason)
        if reason != "condition":
            self._latest_unkept = None if kept else with_fields(episode, iteration=self._iteration)
        return kept

    def collect(self) -> str | None:
        self._refused.clear()
        if self._inbox is None:  # this runner was restarted unnoticed, or lost the inbox
            return NO_INBOX
        if self._unsent:
            unsent, self._unsent = self._unsent, Counter()
            try:
                self._inbox.count(unsent)
            except ray.exceptions.RayError:
                self._lose_inbox()
        return None

    def _after_failure(self) -> None:
        """Hands in what may have made `sample()` raise.

        RLlib then ends a remote runner, and by its settings the run too.
        """
        adapter = self._tap.adapter
        if adapter is not None and adapter.failure is None:
            for slot in adapter.slots:
                if slot.detector is not None:
                    slot.detector.after_failure_elsewhere()
        runner = self._tap.runner
        config = runner.config
        goes_on = config.restart_failed_env_runners or config.ignore_env_runner_failures
        if runner.worker_index and not goes_on and self._tap.assigner is None:
            self._send_latest()
        self.collect()

    def _send_latest(self) -> None:
        """Sends the latest incident that found no room, which the inbox takes past its limits."""
        episode, self._latest_unkept = self._latest_unkept, None
        if episode is not None and episode.iteration is not None:
            self._offer(episode, is_final=True)

    def _offer(self, episode: Episode, *, is_final: bool = False) -> bool:
        if self._inbox is None:
            return False
        final_of = episode.iteration if is_final else None
        reason, digest = str(episode.incident), self._tap.env_digest
        unsent, self._unsent = self._unsent, Counter()
        try:
            answer = self._inbox.ask(unsent, episode.source, reason, digest, final_of)
            self._iteration = answer.iteration
            kept = answer.has_room and self._inbox.deliver(self._encode(episode, answer), is_final)
        except ray.exceptions.RayError:
            self._lose_inbox()
            return False
        if kept:
            self.kept_ids.append(episode.episode_id)
        return kept

    def _encode(self, episode: Episode, answer: Answer) -> Incident:
        tap = self._tap
        steps = tap.listeners.encode_steps(episode, self._fields)
        summary = with_fields(
            without_steps(episode),
            iteration=answer.iteration,
            env_digest=tap.env_digest,
            env_config=snapshot(tap.env_config) if "env_config" in self._fields else None,
        )
        env = None
        if self._keeps_env and answer.needs_env:
            env = tap.listeners.guard(pickle_env, tap)
        packed = b"".join(compress([steps], self._compression))
        return Incident(summary, packed, headline(episode), env)

    def _lose_inbox(self) -> None:
        """Stops calling the inbox until it is given again, as each try could stall the runner."""
        self._inbox = None
        self._tap.listeners.report_exception("Handing in an incident")
