"""The package's logger."""

import logging
import sys
import traceback
from collections.abc import Mapping


class _Fallback(logging.Handler):
    """Prints to stderr for as long as the program has set up no logging of its own."""

    def emit(self, record: logging.LogRecord) -> None:
        """Prints a record, unless the root logger has a handler."""
        if not logging.getLogger().handlers:
            print(self.format(record), file=sys.stderr, flush=True)


logger = logging.getLogger("rllib_tools")
if logger.level == logging.NOTSET:
    logger.setLevel(logging.INFO)
_fallback = _Fallback()
_fallback.setFormatter(logging.Formatter("%(name)s %(levelname)s: %(message)s"))
logger.addHandler(_fallback)


def describe_failure(doing: str) -> str:
    """The warning for the exception being handled, where the run outlives it."""
    return f"{doing} failed. The run goes on.\n{traceback.format_exc()}"


class WarnOnce:
    """Logs one warning a topic."""

    # Topics can come from info keys, which an env may invent without end.
    MAX_TOPICS = 200

    def __init__(self) -> None:
        self._said: set[str] = set()

    def __call__(self, topic: str, message: str) -> None:
        if topic in self._said or len(self._said) >= self.MAX_TOPICS:
            return
        self._said.add(topic)
        logger.warning(message)
        if len(self._said) == self.MAX_TOPICS:
            logger.warning("That was warning %d. Later ones are not shown.", self.MAX_TOPICS)

    def each(self, by_topic: Mapping[str, str]) -> None:
        for topic, message in by_topic.items():
            self(topic, message)
