"""The errors that a user can put right. The commands print them without a traceback."""

import re
from numbers import Integral

# How torch reports a lack of memory: on a GPU, on the CPU, and for a size that no machine has.
_OUT_OF_MEMORY = re.compile("out of memory|DefaultCPUAllocator|size calculation overflowed")


class InputError(ValueError):
    """A file, array or setting cannot be used. The message names the cause."""


def message_for(error: BaseException) -> str | None:
    """The one line to print for an error that is the user's to put right, or else None."""
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return error.strerror + (f": {error.filename}" if error.filename else ".")
    exhausted = isinstance(error, RuntimeError) and _OUT_OF_MEMORY.search(str(error))
    if exhausted or isinstance(error, MemoryError):
        return "Out of memory. Lower data.batch_size, or the size of the model or of the data."
    return None


def missing_extra(wanted: str, extra: str) -> InputError:
    """For something that needs packages which a plain install leaves out."""
    return InputError(f'{wanted} needs more packages. Run: pip install "pplightning[{extra}]"')


def require_count(name: str, value: object, least: int = 1) -> None:
    """Refuse a setting that is not a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def require_share(name: str, value: object) -> None:
    """Refuse a setting that is not a number from 0 to 1."""
    if not (isinstance(value, int | float) and 0 <= value <= 1):
        raise InputError(f"{name} must be a number from 0 to 1, not {value!r}.")
