"""The settings that say how to read files, for what the files alone do not show."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pplightning.errors import InputError, require_count

Column = str | int  # a name, or a place counted from 1


@dataclass(frozen=True)
class Options:
    """The user's `data.time`, `data.label` and so on, and what a trained model expects.

    None leaves a setting to be guessed from the files. False says that there is no such column.
    """

    time: Column | bool | None = None
    channels: Column | Sequence[Column] | None = None  # or "all"
    label: Column | bool | None = None  # or a level of the files' paths, as "/2"
    id: Column | Sequence[Column] | bool | None = None
    steps: int | str | None = None  # or "all"
    background: Sequence[str] = ()  # the labels that are not classes

    names: Sequence[str] | None = None  # a model's channels
    width: int | None = None  # how many it has
    labelled: bool = False  # whether the files are meant to hold labels

    def __post_init__(self) -> None:
        if self.steps not in (None, "all"):
            require_count("data.steps", self.steps, least=2)
        for setting in ("time", "channels", "label", "id"):
            if getattr(self, setting) is True:
                raise InputError(f"data.{setting} names a column, and cannot be true.")

    @property
    def level(self) -> int | None:
        """The level of the paths that holds the labels, if `label` names one."""
        text = str(self.label)
        return int(text[1:]) if text[:1] == "/" and text[1:].isdecimal() else None


def listed(value: Any) -> list[Any]:
    """A setting that may be one value or a list of them, as a list."""
    if isinstance(value, Sequence) and not isinstance(value, str):
        return list(value)
    return [value]


def some(names: Sequence[object], most: int = 12) -> str:
    """The first few of the names, and how many more there are, for a message."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + rest
