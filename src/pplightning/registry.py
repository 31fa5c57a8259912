"""Parts by name.

Configs and stored models describe a part as plain data, `{"part": name, **arguments}`. Only
registered classes can be built from that, so a file can never name code to import or run.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping
from importlib import import_module
from typing import Any, TypeVar

from pplightning.errors import InputError

Spec = dict[str, Any]
T = TypeVar("T")

_PARTS: dict[str, type] = {}


def register(name: str) -> Callable[[type[T]], type[T]]:
    """Class decorator: let configs and stored models name this class as `part: name`."""

    def add(part: type[T]) -> type[T]:
        taken = _PARTS.get(name, part)
        if (taken.__module__, taken.__qualname__) != (part.__module__, part.__qualname__):
            raise InputError(f"The part name {name!r} is taken by {taken.__qualname__}.")
        _PARTS[name] = part
        return part

    return add


def build(spec: Mapping[str, Any], kind: Callable[..., T], /, **context: Any) -> T:
    """Build the registered subclass of `kind` that `spec` names, passing it `context` too."""
    assert isinstance(kind, type)
    if not isinstance(spec, Mapping):
        raise InputError(f"A {kind.__name__} is given as {{part: NAME, ...}}, not as {spec!r}.")
    arguments = {**spec, **context}
    name = str(arguments.pop("part", None))
    part = _PARTS.get(name)
    if part is None or not issubclass(part, kind):
        known = ", ".join(sorted(key for key, cls in _PARTS.items() if issubclass(cls, kind)))
        raise InputError(
            f"No {kind.__name__} is registered as {name!r} (known: {known}). "
            "If it is your own, import its module first or pass plugins=[module]."
        )
    built: Any = construct(part, arguments)
    return built


def construct(cls: Callable[..., T], arguments: Mapping[str, Any]) -> T:
    """Call `cls` with settings from a config, naming any that it does not take or lacks."""
    try:
        inspect.signature(cls).bind(**arguments)
    except TypeError as error:
        raise InputError(f"Wrong settings for {cls.__name__}: {error}.") from None
    return cls(**arguments)


def import_plugins(modules: Iterable[str]) -> None:
    """Import the user's modules, which register their parts."""
    for module in modules:
        try:
            import_module(module)
        except ModuleNotFoundError as error:
            raise InputError(f"Cannot import the plugin {module!r}: {error}.") from None
