"""The Algorithm's side of `RecordIncidents`: from the inbox to the files and the result."""

import functools
import shlex
import threading
import weakref
from collections import Counter
from typing import cast

import ray

from rllib_tools.callbacks.incidents.sender import RUN_IS_ENDING
from rllib_tools.capture.inbox import MAX_BYTES, Counts, Inbox, Incident, RemoteInbox, size_of
from rllib_tools.capture.listener import Source
from rllib_tools.compat.types import Result
from rllib_tools.episodes.codec import record
from rllib_tools.episodes.codec.values import Encoder
from rllib_tools.episodes.incidents import FOLDER, REASONS
from rllib_tools.output.episode_files import Stamp, env_write, publish_episodes
from rllib_tools.output.folder import Folder, iteration_name
from rllib_tools.output.write import Call
from rllib_tools.runtime.feature import Feature
from rllib_tools.runtime.run import LiveRun
from rllib_tools.support.log import describe_failure, logger
from rllib_tools.support.paths import PathLike

_LAST_CALL_SECONDS = 5.0
_RESTARTED = (
    "The actor that takes incidents from the runners has died, and was started again. The counts "
    "of this iteration may be too low, and it may keep more than `limit`."
)


class IncidentStore(Feature):
    """Takes incidents out of the inbox, from the training thread and from one of its own."""

    def __init__(
        self,
        run: LiveRun,
        channel: str,
        limit: int,
        compression: str | None,
        output_dir: "PathLike | None",
    ) -> None:
        run.writable_folder(output_dir)
        self.latest: dict[str, tuple[str, int | None]] = {}  # by reason: id and iteration
        self._run = run
        self._channel = channel
        self._compression = compression
        self._output_dir = output_dir
        run.saved[channel] = {"bytes": dict.fromkeys(REASONS, 0), "total": 0}
        self._saved = run.saved[channel]
        self._counts: Counts = Counter()
        # Only the training thread may ask the run for these, and another takes incidents too.
        self._destination: tuple[Folder, Stamp] | None = None
        self._lock = threading.RLock()
        self._is_stopped = self._is_broken = self._must_resend = False
        self._inbox = Inbox(limit, self._take)
        if run.has_remote_runners:
            on_restart = functools.partial(run.warn, "inbox restart", _RESTARTED)
            self._inbox = RemoteInbox(limit, on_restart)
            arguments = self._inbox, weakref.ref(self)
            threading.Thread(target=self._follow, args=arguments, daemon=True).start()
        run.notices.post(channel, self._inbox)

    def command_to_show(self, episode_id: str) -> str:
        assert self._destination is not None
        folder = shlex.quote(str(self._destination[0]))
        return f"rllib-tools show {folder} --incidents --id {episode_id[:8]}"

    def before_iteration(self) -> None:
        self._open(train=self._run.iteration + 1, evaluation=self._run.iteration + 1)

    def before_evaluation(self) -> None:
        if not self._run.is_inside_train:
            self._open(evaluation=self._run.iteration)

    def receive(self, source: Source, contents: str) -> None:
        """Notes that a runner has no inbox, which is all that runners send this way."""
        self._must_resend = True

    def add_to_result(self, source: Source, result: Result) -> None:
        with self._lock:
            self._take()
            counts = {name: self._counts.pop((source, name), 0) for name in (*REASONS, "kept")}
        result["incidents"] = counts
        if source == "train":
            result["incidents"]["total_lifetime"] = self._saved["total"]

    def after_failure(self) -> None:
        self._take()
        num_kept = self._counts["train", "kept"] + self._counts["evaluation", "kept"]
        num_incidents = self._counts.total() - num_kept
        if num_incidents > num_kept:
            self._run.notices.send(self._channel, RUN_IS_ENDING, _LAST_CALL_SECONDS)
            self._take()

    def before_stop(self) -> None:
        if not self._is_stopped and isinstance(self._inbox, RemoteInbox) and ray.is_initialized():
            self._take()
            self._is_stopped = True
            self._inbox.close()

    def _open(self, **iterations: int) -> None:
        """Tells the inbox to which iteration each source's incidents belong from now on."""
        run = self._run
        stamp = Stamp(run.run_id, run.trial, run.env_steps)
        self._destination = run.folder(self._output_dir), stamp
        if self._must_resend:
            self._must_resend = False
            run.notices.send(self._channel, self._inbox)
        try:
            self._inbox.open(iterations, dict(self._saved["bytes"]))
            self._is_broken = False
        except ray.exceptions.RayError:
            self._report_broken()

    def _take(self) -> None:
        with self._lock:
            if self._is_broken or self._is_stopped:
                return
            try:
                contents = self._inbox.take()
            except ray.exceptions.RayError:
                self._report_broken()
                return
            self._counts += contents.counts
            self._saved["total"] += contents.counts.total()
            for incident in contents.incidents:
                self._store(incident)
        for reason in contents.full:
            self._run.warn(
                f"incidents full {reason}",
                f"The incidents of the kind {reason} have filled their {MAX_BYTES // 10**6} MB. "
                "Later ones are only counted. To fit in more, set compression='zstd' or fields=.",
            )

    def _store(self, incident: Incident) -> None:
        assert self._destination is not None
        run, (run_folder, stamp) = self._run, self._destination
        summary = stamp.on(incident.summary)
        reason = str(summary.incident)
        tally = run.faults.callbacks[cast(Source, summary.source)]
        if incident.env is not None:
            digest = str(summary.env_digest)
            run.writes.submit(env_write(run_folder, stamp.run_id, digest, incident.env, tally))
        name = f"{iteration_name(summary.iteration or 0)}_{reason}"
        parts = record.encode_summary(summary, Encoder()), incident.steps
        folder, size = run_folder / FOLDER, size_of(incident)
        write = functools.partial(publish_episodes, folder, name, parts, self._compression)
        run.writes.submit(Call(write, f"an incident to {folder}", tally, size))
        self._saved["bytes"][reason] += size
        self._counts[summary.source, "kept"] += 1
        if reason not in self.latest:
            logger.warning(
                "An incident in iteration %s: %s\nTo see the episode: %s",
                summary.iteration,
                incident.headline,
                self.command_to_show(str(summary.episode_id)),
            )
        self.latest[reason] = str(summary.episode_id), summary.iteration

    def _report_broken(self) -> None:
        self._is_broken = True
        self._run.warn("incident inbox", describe_failure("Collecting incidents from the runners"))

    @staticmethod
    def _follow(inbox: Inbox, owner: "weakref.ref[IncidentStore]") -> None:
        """Stores incidents as they come, since an iteration whose env keeps failing never ends."""
        while owner() is not None and ray.is_initialized():
            try:
                has_incidents = inbox.wait(60)
            except ray.exceptions.RayError:
                return  # the run has stopped, or else the training thread reports it
            store = owner()
            if store is not None and store._is_stopped:
                return
            if has_incidents and store is not None:
                store._is_broken = False  # it has just answered
                store._take()
            del store  # or this thread would keep the run alive
