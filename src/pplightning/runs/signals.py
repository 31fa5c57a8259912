"""Ctrl-C and SIGTERM end a run at once, with the shell's usual exit code.

Nothing is saved on the way out. The checkpoint of the last whole epoch is already on the disk, and
only from there does a resumed run repeat an unbroken one exactly.
"""

import signal
import threading
from types import FrameType


class Stopped(SystemExit):
    """Raised in the main thread on Ctrl-C or SIGTERM."""

    pass


def _stop(number: int, frame: FrameType | None) -> None:
    raise Stopped(128 + number)


def stop_on_signals() -> None:
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, _stop)
