"""Checking settings against type annotations, so that a wrong one is refused by its name.

Only what a config can hold is judged: numbers, text, true and false, null, lists and mappings.
Any other value passes, and so does any value whose annotation is another class.
"""

import inspect
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import NoneType, SimpleNamespace, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from pplightning.errors import InputError

_PLAIN = (NoneType, bool, int, float, str, list, tuple, dict)
_LISTS = (list, tuple, Sequence, Collection, Iterable)
# For each annotation, the types that it accepts, and what a message calls them.
_KINDS: dict[Any, tuple[tuple[type, ...], str]] = {
    NoneType: ((NoneType,), "null"),
    bool: ((bool,), "true or false"),
    int: ((int,), "a whole number"),
    float: ((int, float), "a number"),
    str: ((str,), "text"),
    **dict.fromkeys((Path, os.PathLike), ((str,), "a path")),
    **dict.fromkeys((dict, Mapping), ((dict,), "a group of settings")),
    **dict.fromkeys(_LISTS, ((list, tuple), "a list in brackets")),
}


def require_type(name: str, value: object, annotation: Any) -> None:
    """Refuse a value that its annotation rules out. A list's wrong item is named by its place."""
    if type(value) not in _PLAIN:
        return
    options = _options(annotation)
    suitable = [option for option in options if _is_kind(value, option)]
    if not suitable:
        *others, last = dict.fromkeys(word for option in options for word in _words(option))
        wanted = f"{', '.join(others)} or {last}" if others else last
        given = {None: "null", True: "true", False: "false"}
        shown = given[value] if value is None or isinstance(value, bool) else f"{value!r:.80}"
        raise InputError(f"{name} must be {wanted}, not {shown}.")
    for option in suitable[:-1]:
        with suppress(InputError):
            return _require_items(name, value, option)
    _require_items(name, value, suitable[-1])


@cache
def annotations(cls: Callable[..., Any]) -> dict[str, Any]:
    """A constructor's arguments. If it takes `**settings`, its base class's are among them."""
    found: dict[str, Any] = {}
    chain = [vars(base).get("__init__") for base in getattr(cls, "__mro__", ())[:-1]] or [cls]
    for constructor in filter(None, chain):
        parameters = inspect.signature(constructor).parameters.values()
        names = getattr(inspect.unwrap(constructor), "__globals__", {})
        for p in parameters:
            if p.name != "self" and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD):
                found.setdefault(p.name, _resolved(p.annotation, names))
        if all(p.kind != p.VAR_KEYWORD for p in parameters):
            break
    return found


def _resolved(annotation: Any, names: dict[str, Any]) -> Any:
    """An annotation with any quoted names looked up in `names`."""
    try:
        return get_type_hints(SimpleNamespace(__annotations__={"it": annotation}), names)["it"]
    except (NameError, AttributeError):  # it names something that only a type checker imports
        return Any


def _options(annotation: Any) -> tuple[Any, ...]:
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)


def _is_kind(value: object, option: Any) -> bool:
    origin = get_origin(option) or option
    if origin is Literal:
        return value in get_args(option)
    if origin is bool and value in (0, 1):
        return True
    return origin not in _KINDS or type(value) in _KINDS[origin][0]


def _words(option: Any) -> list[str]:
    origin = get_origin(option) or option
    return list(map(str, get_args(option))) if origin is Literal else [_KINDS[origin][1]]


def _require_items(name: str, value: Any, option: Any) -> None:
    origin, inner = get_origin(option), get_args(option)
    if origin in (dict, Mapping) and inner:
        for key, item in value.items():
            require_type(f"{name}.{key}", item, inner[1])
    elif origin in _LISTS and inner:
        fixed = origin is tuple and inner[-1] is not ...
        if fixed and len(value) != len(inner):
            raise InputError(f"{name} must list {len(inner)} values, not {len(value)}.")
        for place, item in enumerate(value):
            require_type(f"{name}[{place}]", item, inner[place if fixed else 0])
