"""An epoch's metrics, over all ranks."""

from collections import defaultdict

import torch
from torch import Tensor
from torchmetrics import MeanMetric, Metric
from torchmetrics.classification import MulticlassAccuracy


class EpochMetrics:
    """Collects the batches' values, and gives them to torchmetrics once an epoch.

    Updating its metrics at every step would slow a small model down.
    """

    def __init__(self) -> None:
        self._values: dict[str, dict[str, list[Tensor]]] = {}
        self._classes = 0

    def holds(self, stage: str) -> bool:
        return stage in self._values

    def add(self, stage: str, means: dict[str, Tensor], scores: Tensor | None, y: Tensor) -> None:
        """Record one batch. Each of its `means` is counted once for each sample."""
        values = self._values.setdefault(stage, defaultdict(list))
        for name, mean in means.items():
            values[name].append(mean.detach().expand(len(y)))
        if scores is not None:
            self._classes = scores.shape[1]
            values["accuracy"].append(torch.stack([scores.argmax(1), y]))

    def close(self, stage: str, device: torch.device) -> dict[str, float]:
        """The metrics as `stage/name`. The stage then starts anew."""
        found = {}
        for name, batches in self._values.pop(stage, {}).items():
            values = torch.cat(batches, -1)
            metric: Metric = MeanMetric(nan_strategy="disable")
            if name == "accuracy":
                metric = MulticlassAccuracy(self._classes, average="micro", validate_args=False)
            metric.to(device).update(*(values if name == "accuracy" else [values.float()]))
            found[f"{stage}/{name}"] = metric.compute().item()
        return found
