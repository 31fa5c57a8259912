"""Importing large libraries in less time."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_collecting() -> Iterator[None]:
    """Pause the garbage collector, and then exempt all objects that exist from its searches.

    torch and its like create hundreds of thousands of objects that last as long as the process.
    Searching them for garbage takes about a quarter of a short command's time. This affects the
    whole process, so it is for the commands, and not for code that a user's program calls.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
