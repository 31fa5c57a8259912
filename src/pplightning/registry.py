"""Parts by name.

Configs and stored models describe a part as plain data, `{"part": name, **arguments}`. Only
registered classes can be built from that, so a file can never name code to import or run.
"""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from functools import cache
from importlib import import_module
from typing import Any, TypeVar

from pplightning.errors import InputError
from pplightning.typecheck import annotations, require_type

Spec = dict[str, Any]
T = TypeVar("T")

_PARTS: dict[str, type] = {}
_signature = cache(inspect.signature)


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
    part = find(spec, kind)
    return construct(part, {k: v for k, v in {**spec, **context}.items() if k != "part"})


def find(spec: Mapping[str, Any], kind: Callable[..., T]) -> type[T]:
    """The registered subclass of `kind` that `spec` names."""
    assert isinstance(kind, type)
    if not isinstance(spec, Mapping):
        raise InputError(f"A {kind.__name__} is given as {{part: NAME, ...}}, not as {spec!r}.")
    name = str(spec.get("part"))
    part: Any = registered(name)
    if part is None or not issubclass(part, kind):
        known = ", ".join(sorted(key for key, cls in _PARTS.items() if issubclass(cls, kind)))
        raise InputError(
            f"No {kind.__name__} is registered as {name!r} (known: {known}). "
            "If it is your own, import its module first or pass plugins=[module]."
        )
    return part


def registered(name: object) -> type | None:
    """The class of any kind that has this name, if there is one."""
    return _PARTS.get(str(name))


def construct(cls: Callable[..., T], arguments: Mapping[str, Any]) -> T:
    """Call `cls` with settings from a config, naming any that it does not take or lacks."""
    owner = f"{cls.__name__}'s "
    check(cls, arguments, owner)
    try:
        _signature(cls).bind(**arguments)
    except TypeError as error:
        raise InputError(f"Wrong settings for {cls.__name__}: {error}.") from None
    try:
        return cls(**arguments)
    except TypeError as error:  # `**settings` were passed on to a class that does not take one
        stray = re.search(r"unexpected keyword argument '(\w+)'", str(error))
        if stray and stray[1] in arguments.keys() - annotations(cls):
            raise _unknown(cls, stray[1], owner) from None
        raise


def check(
    cls: Callable[..., Any], arguments: Mapping[str, Any], prefix: str, known_only: bool = True
) -> None:
    """Refuse arguments of the wrong type, and with `known_only` those that `cls` does not take.

    Messages put `prefix` before an argument's name.
    """
    expected = annotations(cls)
    takes_any = any(p.kind == p.VAR_KEYWORD for p in _signature(cls).parameters.values())
    for name, value in arguments.items():
        if name in expected:
            require_type(prefix + name, value, expected[name])
        elif known_only and not takes_any:
            raise _unknown(cls, name, prefix)


def _unknown(cls: Callable[..., Any], name: str, prefix: str) -> InputError:
    known = list(annotations(cls))
    close = get_close_matches(str(name), known, 1)
    advice = f"Did you mean {close[0]}?" if close else f"It takes {', '.join(known) or 'none'}."
    return InputError(f"{prefix}{name} is an unknown setting. {advice}")


def import_plugins(modules: Iterable[str]) -> None:
    """Import the user's modules, which register their parts."""
    for module in modules:
        if not module or module.startswith("."):
            raise InputError(f"plugins lists modules, as in [my_parts], not {module!r}.")
        try:
            import_module(module)
        except ModuleNotFoundError as error:
            raise InputError(f"Cannot import the plugin {module!r}: {error}.") from None
