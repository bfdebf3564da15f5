"""Sets up the log, which has one line for each event and goes to standard error."""

import logging
import math
import time

from fogward_core.base.text import escape_lines, escape_unprintable

_MAX_TEXT_LENGTH = 300
_QUIET_SECONDS = 10.0


def configure_logging(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(EscapingFormatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler], level=logging.ERROR)
    for package in ("fogward_agent", "fogward_console", "fogward_proto"):
        logging.getLogger(package).setLevel(level.upper())


class EscapingFormatter(logging.Formatter):
    """A log formatter that keeps quoted text from controlling a terminal or faking a line."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        return escape_unprintable(super().formatMessage(record))

    def format(self, record: logging.LogRecord) -> str:
        return escape_lines(super().format(record))  # with its traceback, if it has one


class ThrottledLog:
    """A log for warnings that outsiders can cause, so that they cannot flood it.

    Each subject is logged at most once in `quiet_seconds`, with its text cut short.
    """

    def __init__(self, log: logging.Logger, quiet_seconds: float = _QUIET_SECONDS) -> None:
        self._log = log
        self._quiet_seconds = quiet_seconds
        self._subjects: dict[str, tuple[float, int]] = {}

    def warn(self, subject: str, outside_text: object) -> None:
        """Logs or counts a warning. `subject` must be our own words, from a bounded set."""
        now = time.monotonic()
        quiet_until, suppressed = self._subjects.get(subject, (-math.inf, 0))
        if now < quiet_until:
            self._subjects[subject] = quiet_until, suppressed + 1
            return
        self._subjects[subject] = now + self._quiet_seconds, 0
        text = escape_unprintable(str(outside_text)[:_MAX_TEXT_LENGTH])
        earlier = f" (and {suppressed} before)" if suppressed else ""
        self._log.warning("%s: %s%s", subject, text, earlier)
