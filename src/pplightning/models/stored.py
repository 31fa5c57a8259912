"""What every model that a checkpoint can hold offers."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import nn

from pplightning.errors import InputError
from pplightning.inference import Observation
from pplightning.inputs.base import Inputs
from pplightning.models.calibration import Calibration
from pplightning.registry import Spec, build

if TYPE_CHECKING:
    from pplightning.report.content import Picture

_DEVICE_CHUNKS = 16  # a GPU takes this many of a CPU's chunks at once


class Stored(nn.Module):
    """A model that a checkpoint can hold: `spec` rebuilds it, and its state dict fills it."""

    spec: Spec
    calibration = Calibration()
    chunk = 256  # samples at a time on a CPU; memory depends on this, and results do not

    def __init__(self, inputs: Spec) -> None:
        super().__init__()
        self.inputs = build(inputs, Inputs)

    @property
    def device(self) -> torch.device:
        return next(chain(self.parameters(), self.buffers())).device

    def observe(self, x: Any, mask: Any = None) -> Iterator[Observation]:
        """Check raw input, then preprocess it chunk by chunk onto the model's device."""
        samples, masks = self.inputs.check(x, mask)
        device = self.device
        size = self.chunk * (1 if device.type == "cpu" else _DEVICE_CHUNKS)
        for first in range(0, len(samples), size):
            rows = slice(first, first + size)
            chunk = self.inputs.observe(samples[rows], None if masks is None else masks[rows])
            if chunk.mask is not None:
                for blank in (~chunk.mask.flatten(1).any(1)).nonzero()[:1]:
                    raise InputError(f"Sample {first + int(blank)} has no observed value.")
            yield self.prepared(chunk.map(lambda tensor: tensor.to(device)))

    def prepared(self, observed: Observation) -> Observation:
        """A last step of preprocessing, for a chunk that is already on the model's device."""
        return observed

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Evaluation mode, no gradients and full precision, whatever the caller has set."""
        kind = self.device.type
        changes = [(module, "training", False) for module in self.modules() if module.training]
        if kind == "cuda":  # cuDNN would round to TF32
            layers = torch.backends.cudnn.conv, torch.backends.cudnn.rnn  # type: ignore[attr-defined]
            changes += [(layer, "fp32_precision", "ieee") for layer in layers]  # type: ignore[misc]
        with ExitStack() as undo, torch.no_grad(), torch.autocast(kind, enabled=False):
            for holder, name, value in changes:
                if (usual := getattr(holder, name)) != value:
                    undo.callback(setattr, holder, name, usual)
                    setattr(holder, name, value)
            yield

    def portraits(self, x: Any, targets: np.ndarray) -> list["Picture"]:
        """Figures of what the model has learnt, for its run's report. `x` are samples to show."""
        return []
