"""Shows the library's log on standard error, once the work has proved to be long."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

_QUIET_SECONDS = 2.0
_TERMINAL_SECONDS = 0.1  # Between updates of the one line. A log gets one for each quiet spell.
_CLEAR_LINE = "\r\x1b[K"


class _Progress(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._start = time.monotonic()
        self._next = self._start + _QUIET_SECONDS

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            clear_progress()
            print(f"jaxlogreg: note: {record.getMessage()}", file=sys.stderr)
            return
        if (now := time.monotonic()) < self._next:
            return
        line = f"jaxlogreg: {record.getMessage()} ({now - self._start:.0f} s)"
        is_terminal = sys.stderr.isatty()
        sys.stderr.write(_CLEAR_LINE + line if is_terminal else line + "\n")
        sys.stderr.flush()
        self._next = now + (_TERMINAL_SECONDS if is_terminal else _QUIET_SECONDS)


@contextmanager
def showing_progress() -> Iterator[None]:
    logger, handler = logging.getLogger("jaxlogreg"), _Progress()
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        clear_progress()


def clear_progress() -> None:
    if sys.stderr.isatty():
        sys.stderr.write(_CLEAR_LINE)
        sys.stderr.flush()
