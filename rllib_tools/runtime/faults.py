"""Counts what could not be written, for results. A run without faults has none of these keys."""

from rllib_tools.capture.listener import Source
from rllib_tools.compat.types import Result
from rllib_tools.output.write import Tally
from rllib_tools.output.write_queue import WriteQueue

RESULT_KEY = "rllib_tools"


class Faults:
    """The counts of a run's failed writes: of evaluations, and of callbacks by source."""

    def __init__(self, writes: WriteQueue) -> None:
        self.episodes = Tally()
        self.callbacks: dict[Source, Tally] = {"train": Tally(), "evaluation": Tally()}
        self._writes = writes
        self._reported: set[Source] = set()

    def of_episodes(self) -> dict[str, int]:
        """The counts for the episodes of `RecordEvaluation`, by result key."""
        return {
            "num_write_errors": self.episodes.errors,
            "num_evaluations_pending": self._writes.num_pending(self.episodes),
            "num_episodes_lost": self.episodes.lost,
        }

    def add_to_result(self, source: Source, result: Result) -> None:
        """Puts the callbacks' counts into a result, from their first fault on."""
        tally = self.callbacks[source]
        counts = {
            "num_callback_write_errors": tally.errors,
            "num_callback_writes_pending": self._writes.num_pending(tally),
            "num_callback_writes_lost": tally.lost,
        }
        if any(counts.values()):
            self._reported.add(source)
        if source in self._reported:
            result.setdefault(RESULT_KEY, {}).update(counts)
