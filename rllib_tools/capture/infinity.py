"""Tells an infinite observation that is a fault from one that is usual for the env."""

from collections.abc import Callable

# After this many finished episodes in a row with one, infinity is taken to be usual.
USUAL_AFTER = 3


class InfiniteObservations:
    """What one runner has seen of infinite observations. A lidar may give them all the time.

    Args:
        warn: Takes a topic and a message.

    Attributes:
        has_seen_finite: Whether any observation so far was finite throughout.
        is_usual: Whether training has lived with them for some episodes in a row.
    """

    def __init__(self, warn: Callable[[str, str], None]) -> None:
        self.has_seen_finite = False
        self.is_usual = False
        self._warn = warn
        self._streak = 0

    @property
    def is_surprising(self) -> bool:
        """Whether the next one is an incident."""
        return self.has_seen_finite and not self.is_usual

    def note_episode(self, had_one: bool) -> None:
        """Counts a finished training episode."""
        self._streak = self._streak + 1 if had_one else 0
        if self._streak == USUAL_AFTER:
            self.is_usual = True
            self._warn(
                "infinite observations",
                f"{USUAL_AFTER} episodes in a row had an infinite observation, so RecordIncidents "
                "takes those to be usual for this env. It still keeps episodes with NaN.",
            )
