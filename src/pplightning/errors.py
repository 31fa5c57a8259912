"""The errors that a user can put right. The commands print them without a traceback."""

from numbers import Integral


class InputError(ValueError):
    """A file, array or setting cannot be used. The message names the cause."""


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
