"""The checkpoint format.

A checkpoint is a torch zip archive of plain data and tensors:

    "pplightning": {"format": 2, "model": the spec that rebuilds it, "calibration": …, "run": …}
    "state_dict":  the model's tensors, each key prefixed with "predictor."

A `last.ckpt` also holds Lightning's optimiser and loop state.
"""

import io
import os
import pickle
import zipfile
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

import torch

from pplightning.errors import InputError
from pplightning.files import replacing
from pplightning.models.calibration import Calibration
from pplightning.models.classifier import Classifier
from pplightning.models.stored import Stored
from pplightning.registry import Spec, build, construct

FORMAT = 2
_PREFIX = "predictor."

Checkpoint = dict[str, Any]
M = TypeVar("M", bound=Stored)
Migration = Callable[[Spec, dict[str, torch.Tensor]], Stored]

_FROM_FORMAT_1: dict[str, Migration] = {}


def opens_format_1(*parts: str) -> Callable[[Migration], Migration]:
    """Decorator: register a function that converts these parts from format 1 to today's model."""

    def add(migration: Migration) -> Migration:
        _FROM_FORMAT_1.update(dict.fromkeys(parts, migration))
        return migration

    return add


def create(spec: Spec, kind: Callable[..., M]) -> M:
    """A new model that remembers its spec."""
    model = build(spec, kind)
    model.spec = spec
    return model


def filled(spec: Spec, tensors: dict[str, torch.Tensor]) -> Stored:
    """A new model of this spec, with these weights."""
    model = create(spec, Stored)
    model.load_state_dict(tensors)
    return model


def header(model: Stored, run: Spec | None = None) -> Checkpoint:
    """The entry of a checkpoint that describes the model. `run` says where it came from."""
    about = {"model": model.spec, "calibration": asdict(model.calibration), "run": run or {}}
    return {"pplightning": {"format": FORMAT, **about}}


def save(model: Stored, path: str | os.PathLike[str], run: Spec | None = None) -> None:
    write(
        header(model, run) | {"state_dict": model.state_dict(prefix=_PREFIX)},
        Path(path).expanduser(),
    )


def write(checkpoint: Checkpoint, path: Path) -> None:
    # Through memory, so that a full disk is an OSError and not an error inside torch's writer.
    content = io.BytesIO()
    torch.save(checkpoint, content)
    with replacing(path) as file:
        file.write(content.getbuffer())


def locate(path: str | os.PathLike[str]) -> Path:
    """A run's folder → its best checkpoint; a file → itself."""
    given = Path(path).expanduser()
    if not given.exists():
        raise InputError(f"There is no run or checkpoint at {given}.")
    for candidate in (given, given / "checkpoints" / "best.ckpt", given / "best.ckpt"):
        if candidate.is_file():
            return candidate
    raise InputError(f"{given} is not a trained run: it has no checkpoints/best.ckpt.")


def read(path: str | os.PathLike[str]) -> Checkpoint:
    """Read a checkpoint without running any code that it may name."""
    file = locate(path)
    try:
        # torch does not verify the archive's checksums, and would load flipped bits.
        with zipfile.ZipFile(file) as archive:
            if (member := archive.testzip()) is not None:
                raise zipfile.BadZipFile(f"wrong checksum for {member}")
        checkpoint = torch.load(file, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise InputError(f"{file} holds more than data and tensors, so it is refused.") from None
    except (zipfile.BadZipFile, RuntimeError, EOFError, ValueError) as error:
        raise InputError(f"{file} is damaged or is not a checkpoint ({error}).") from None
    if not isinstance(checkpoint, dict) or not isinstance(checkpoint.get("pplightning"), dict):
        raise InputError(f"{file} is not a pplightning checkpoint.")
    if (version := checkpoint["pplightning"].get("format")) not in range(1, FORMAT + 1):
        raise InputError(
            f"{file} has format {version}, and this release reads formats up to {FORMAT}. "
            "Upgrade pplightning."
        )
    return checkpoint


def restore(checkpoint: Checkpoint) -> Stored:
    """The frozen model that a checkpoint holds."""
    # Building draws initial weights, which must not move the caller's random stream.
    with torch.inference_mode(False), torch.random.fork_rng(devices=[]):
        try:
            about, stored = checkpoint["pplightning"], checkpoint["state_dict"].items()
            tensors = {k.removeprefix(_PREFIX): v for k, v in stored if k.startswith(_PREFIX)}
            if about["format"] == 1:
                model = _FROM_FORMAT_1.get(about["model"]["part"], filled)(about["model"], tensors)
            else:
                model = filled(about["model"], tensors)
                model.calibration = construct(Calibration, about["calibration"])
        except (KeyError, TypeError, RuntimeError) as error:
            cause = " ".join(str(error).split())[:200]
            raise InputError(f"The checkpoint does not fit the model it names: {cause}") from None
    return model.eval().requires_grad_(False)


def as_classifier(model: Stored, path: str | os.PathLike[str]) -> Classifier:
    if not isinstance(model, Classifier):
        raise InputError(
            f"{path} holds a first stage, such as a VAE alone, and not a classifier. Train one on "
            "it, with vae= in a latent_* experiment or features= in a predictive one."
        )
    return model
