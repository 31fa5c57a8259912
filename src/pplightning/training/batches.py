"""Taking batches from any loader."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from pplightning import ranks
from pplightning.data.batches import Batches, as_float
from pplightning.errors import InputError
from pplightning.models.classifier import Classifier
from pplightning.models.stored import Stored

_SLACK = 1e-3  # the rounding that a resize or a filter leaves in pixels


def unpack(batch: Any, dtype: Any) -> tuple[Tensor, Tensor]:
    """x, (x,) or (x, y) → floats, and class numbers that are −1 where there are none."""
    x, y = (*batch, None)[:2] if isinstance(batch, tuple | list) else (batch, None)
    if not isinstance(x, Tensor):
        raise InputError(f"A batch is a tensor x or a pair (x, y), but x is a {type(x).__name__}.")
    y = y.long() if isinstance(y, Tensor) else torch.full((len(x),), -1, device=x.device)
    return as_float(x).to(dtype), y


def check_batch(model: Stored, x: Tensor, y: Tensor) -> None:
    """Refuse a batch whose shape, pixel values or labels do not suit the model."""
    if x.shape[1:] != model.inputs.shape:
        raise InputError(
            f"The model takes samples of shape {tuple(model.inputs.shape)}, "
            f"and this batch has {len(x)} of shape {tuple(x.shape[1:])}."
        )
    if model.inputs.style == "image" and ((x < -_SLACK) | (x > 1 + _SLACK)).any():
        raise InputError(
            f"This batch has values from {x.min():.4g} to {x.max():.4g}. Images are floats from "
            "0 to 1, or uint8. The networks normalise them, so leave out any Normalize."
        )
    if isinstance(model, Classifier):
        count = len(model.classes)
        if y.shape != x.shape[:1] or ((y < 0) | (y >= count)).any():
            raise InputError(
                f"This model needs batches (x, y), with a class number from 0 to {count - 1} "
                "for each sample in y."
            )


def all_examples(loader: Iterable[Any]) -> tuple[Tensor, Tensor]:
    """What a training loader holds on all ranks, in an order that its shuffling does not change."""
    if isinstance(loader, Batches):
        return as_float(loader.x).cpu(), loader.y.cpu()
    with torch.random.fork_rng(devices=[]):
        own = [tuple(part.cpu() for part in unpack(batch, torch.float32)) for batch in loader]
    batches = [batch for part in ranks.from_all(own) for batch in part]
    x, y = (torch.cat(parts) for parts in zip(*batches, strict=True))
    order = x.flatten(1).sum(1).argsort()
    return x[order], y[order]


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Draw from `seed` on the CPU and on `device`, then put the global random state back."""
    cpu = torch.default_generator
    other = None if device.type == "cpu" else torch.get_device_module(device)
    on_cpu, on_other = cpu.get_state(), other and other.get_rng_state(device)
    cpu.manual_seed(seed)
    if other:
        other.manual_seed(seed)
    try:
        yield
    finally:
        cpu.set_state(on_cpu)
        if other:
            other.set_rng_state(on_other, device)
