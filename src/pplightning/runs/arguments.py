"""Adapting a typed command line for Hydra, and Hydra's errors for the user."""

import os
import re
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from pplightning.errors import InputError, missing_extra
from pplightning.runs.settings import PATHS

_FOLDERS = ("hydra.run.dir", "hydra.sweep.dir")
_FUNCTIONS = "choice|range|interval|glob|tag|sort|shuffle|int|float|str|bool"
_HYDRA_SYNTAX = re.compile(rf"""^({_FUNCTIONS})\(|\{{|(^|[\[,])\s*['"]""")


def as_hydra(setting: str) -> str:
    """Rename infer.py's model= to checkpoint=, or Hydra would look for a file in conf/model."""
    return re.sub("^model=", "checkpoint=", setting)


def as_typed(setting: str) -> str:
    """Undo `as_hydra`, for messages and records."""
    return re.sub("^checkpoint=", "model=", setting)


def require_settings(arguments: Sequence[str]) -> None:
    """Refuse an argument that is neither key=value nor one of Hydra's flags."""
    for before, given in pairwise(["-m", *arguments]):
        of_flag = before.startswith("-") and before not in ("-m", "--multirun")
        bare = "=" not in given and not given.startswith(("-", "~")) and not of_flag
        # Hydra would take --experiment for its --experimental-rerun, which unpickles a file.
        if bare or given.startswith("--e"):
            raise InputError(
                f"Settings are given as key=value, such as experiment=NAME or model=RUN, "
                f"and not as {given!r}."
            )


def anchored(arguments: Sequence[str]) -> list[str]:
    """Put the first value of a swept `experiment` or `task` before it, as a fixed setting.

    Hydra checks a sweep's fixed settings against the default config, which may lack their keys.
    This makes it check them against the first swept config. The sweep then overrides the value.
    """
    result = []
    for given in arguments:
        if swept := re.match(r"((?:experiment|task)=\w+),", given):
            result.append(swept[1])
        result.append(given)
    return result


def quoted(override: str) -> str:
    """Quote the values that Hydra's grammar would refuse, such as `scan (1).png` or `été`."""
    key, _, value = override.partition("=")
    if not value or key.startswith("-") or "${" in value or value[0] in "'\"":
        return override
    names_path = key.lstrip("+") in (*PATHS, "source", "target") and os.path.exists(value)  # noqa: PTH110
    if key in _FOLDERS or names_path:
        plain = re.fullmatch(r"[\w./:~-]*", value, re.ASCII) and not value.isdecimal()
        return override if plain else f"{key}={_in_quotes(value)}"
    if _HYDRA_SYNTAX.search(value) or _parses(value):
        return override

    def mended(item: re.Match[str]) -> str:
        return item[0] if _parses(item[0]) else _in_quotes(item[0].strip())

    # Each item of a list or of a sweep by itself.
    items = r"[^,\[\]]+" if value[0] == "[" and value[-1] == "]" else r"[^,]+"
    return f"{key}={re.sub(items, mended, value)}"


def _parses(value: str) -> bool:
    try:
        OverridesParser.create().parse_overrides([f"key={value}"])
    except HydraException:
        return False
    return True


def _in_quotes(text: str) -> str:
    return QuotedString(text, Quote.double).with_quotes()


def reworded(error: Exception, conf: Path) -> str:
    """Hydra's error in words for the user.

    For an unknown key, Hydra advises adding it with a +, but nothing would then read it.
    """
    message = str(error).partition("Config search path")[0].strip()
    if plugin := re.search(
        r"find '(hydra/\w+)/((optuna|joblib|submitit)(_local|_slurm)?)'", message
    ):
        return str(missing_extra(f"{plugin[1]}={plugin[2]}", plugin[3]))
    if not (unknown := re.match(r"Could not override '(.+?)'\.\sTo append", message)):
        return re.sub(r"\n\t", " ", message)
    key, known = unknown[1], sorted(set(_settings(conf)))
    if key in known:
        return f"{key} is a setting of another command, experiment or task than this one."
    close = [name for name in known if key in name] or get_close_matches(key, known)
    advice = f"Did you mean {' or '.join(close[:3])}?" if close else "--help lists them."
    return f"There is no setting {key}. {advice}"


def _settings(conf: Path) -> Iterator[str]:
    """The name of every setting and group in any file of `conf`."""

    def keys(prefix: str, level: Any) -> Iterator[str]:
        for key, value in level.items() if isinstance(level, dict) else ():
            if key not in ("defaults", "hydra"):
                yield prefix + key
                yield from keys(f"{prefix}{key}.", value)

    for path in conf.rglob("*.yaml"):
        text = path.read_text(encoding="utf-8")
        at_top = path.parent == conf or "@package _global_" in text
        yield from keys("" if at_top else f"{path.parent.name}.", yaml.safe_load(text))
        yield from path.relative_to(conf).parts[:-1]
