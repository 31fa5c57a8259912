"""A command's settings, checked before any work starts."""

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

from pplightning import registry
from pplightning.errors import InputError
from pplightning.registry import Spec
from pplightning.runs import objective
from pplightning.runs.job import SOURCES, Job
from pplightning.typecheck import annotations, require_type

_SEVERAL_PATHS = ("input", "data.train", "data.test")
PATHS = ("checkpoint", "resume", "data.root", *_SEVERAL_PATHS, *SOURCES)

# The settings that the commands read themselves. Any other is read by a part, through ${...}.
_COMMON: Spec = {
    "name": str | int,
    "plugins": list[str],
    "report": bool,
    "figures.format": Literal["png", "pdf", "svg"],
    "objective": str | None,
    "logger": Spec,
    "trainer": Spec,
    "trainer.accelerator": str,
    "trainer.devices": int | Literal["auto"],
    "trainer.num_nodes": int,
}
_NEEDED: dict[str, Spec] = {
    "train": {
        "seed": int,
        "resume": str | None,
        "score": list[Literal["val", "test"]],
        "show": list[Spec],
        "compare": bool,
        "few_shot": bool,
        "data": Spec,
        "model": Spec,
        "trainer.max_epochs": int,
        "trainer.precision": str | int,
        "trainer.enable_progress_bar": bool,
    },
    "infer": {
        "checkpoint": str | None,
        "input": str | list[str] | None,
        "split": Literal["test", "val", "train"],
        "task": Spec,
        "inference": Spec,
    },
}
_OPTIONAL: Spec = {
    **dict.fromkeys(SOURCES, str | None),
    **dict.fromkeys(("pretrain.max_epochs", "pretrain.batch_size", "pretrain.shift"), int),
    "pretrain.model": Spec,
}
_ABSENT: Any = object()


def prepare(kind: str, config: Spec) -> None:
    """Make paths absolute, and refuse a top-level setting that is wrong. Imports nothing heavy."""
    for key in ("plugins", "score"):
        if isinstance(config.get(key), str):
            config[key] = [config[key]]
    for key in PATHS:  # a stored config must mean the same from any working directory
        if (value := _at(config, key)) is not _ABSENT:
            group, _, name = key.rpartition(".")
            (config[group] if group else config)[name] = _absolute(key, value)
    for group in ("figures", "pretrain"):
        require_type(group, config.get(group) or {}, Spec)
    needed = _COMMON | _NEEDED[kind]
    for key, annotation in (needed | _OPTIONAL).items():
        typed = "model" if key == "checkpoint" else key
        if (value := _at(config, key)) is not _ABSENT:
            require_type(typed, value, annotation)
        elif key in needed:
            raise InputError(f"This command needs the setting {typed}.")
    if kind == "train" and not 0 <= config["seed"] < 2**32:
        raise InputError(f"seed must be from 0 to {2**32 - 1}, not {config['seed']}.")
    for key, value in _walk(config):
        too_large = isinstance(value, int) and abs(value) >= 2**63
        if too_large or (isinstance(value, float) and math.isnan(value)):
            raise InputError(f"{key} cannot be {value}.")
    objective.require_fair(config)


def require_effect(kind: str, overrides: Sequence[str], unresolved: str) -> None:
    """Refuse a `+key=value` that nothing reads. `unresolved` is the config with its `${...}`."""
    read = {*_COMMON, *_NEEDED[kind], *_OPTIONAL, *re.findall(r"\$\{(?:[\w.]+:)?(\w+)", unresolved)}
    for added in (override for override in overrides if override.startswith("+")):
        key = added.partition("=")[0].lstrip("+").split("@")[-1]
        groups = {key.rsplit(".", depth)[0] for depth in range(key.count(".") + 1)}
        if not groups & read and f"{key.split('.')[0]}:" in unresolved and "/" not in key:
            raise InputError(f"Nothing here reads {key}, so +{key} would have no effect.")


def check_parts(job: Job) -> None:
    """Check every part's settings now, so that a mistake does not show only after training."""
    for key, spec in _walk(job.config):
        if isinstance(spec, dict) and (part := registry.registered(spec.get("part"))):
            given = {name: value for name, value in spec.items() if name != "part"}
            # In other parts, a null may be replaced by a value before the part is built.
            if key not in ("data", "logger", "task"):
                given = {name: value for name, value in given.items() if value is not None}
            # Unknown keys are refused only where each key surely goes to the constructor.
            whole = re.fullmatch(r"(pretrain\.)?model|show\.\d+", key) is not None
            registry.check(part, given, f"{key}.", known_only=whole and _is_ours(part))
    if job.kind == "train":
        _check_training(job.config)


def _check_training(config: Spec) -> None:
    """Check the groups of settings that name no part: the trainer, the head and the optimizer."""
    from lightning import Trainer

    from pplightning.networks.head import Head
    from pplightning.training.optimizer import Optimizer

    for name, value in config["trainer"].items():
        if name != "precision":  # which may also be auto
            require_type(f"trainer.{name}", value, annotations(Trainer).get(name, Any))
    for stage in ("pretrain.model", "model"):
        owner = registry.registered(_at(config, f"{stage}.part"))
        if owner is None or not _is_ours(owner):
            continue
        for name, cls in (("head", Head), ("optimizer", Optimizer)):
            if isinstance(given := _at(config, f"{stage}.{name}"), dict):
                registry.check(cls, given, f"{stage}.{name}.")


def _is_ours(part: type) -> bool:
    return part.__module__.startswith("pplightning.")


def _at(config: Spec, key: str) -> Any:
    """The setting of this dotted name, or `_ABSENT`."""
    value: Any = config
    for name in key.split("."):
        value = value.get(name, _ABSENT) if isinstance(value, dict) else _ABSENT
    return value


def _absolute(key: str, value: Any) -> Any:
    if value in ("", []):
        raise InputError(f"{'model' if key == 'checkpoint' else key} is empty. It needs a path.")
    if isinstance(value, list) and key in _SEVERAL_PATHS:
        return [_absolute(key, path) for path in value]
    if (key, value) == ("input", "-"):  # standard input
        return value
    return str(Path(str(value)).expanduser().absolute()) if type(value) in (str, int) else value


def _walk(level: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every setting and group of settings, with its dotted name."""
    if isinstance(level, dict | list):
        for name, value in level.items() if isinstance(level, dict) else enumerate(level):
            yield f"{prefix}{name}", value
            yield from _walk(value, f"{prefix}{name}.")
