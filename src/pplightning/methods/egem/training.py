"""Training EGEM's LSTM experts."""

import math
import warnings
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from pplightning.data.module import Data
from pplightning.errors import InputError, require_count
from pplightning.inference import Observation
from pplightning.methods.egem.ensemble import ExpertEnsemble
from pplightning.registry import Spec, register
from pplightning.training.batches import all_examples
from pplightning.training.module import Classes, Losses, Shape, TrainedModel

_MOST_EXEMPLARS = 8
# The default in Python. conf/inference/egem.yaml is the same rule, for commands to change.
_PAPERS_RULE: Spec = {
    "steps": 50,
    "start": {"part": "guess"},
    "blocks": {
        "code": {
            "prior": {"part": "simplex"},
            "update": {
                "part": "adam",
                "rate": 0.05,
                "betas": [0.9, 0.99],
                "bias_correction": False,
            },
        }
    },
}


@register("lstm_experts")
class LSTMExperts(TrainedModel):
    """One LSTM a class learns to generate sequences of `shape`, (channels, steps), from codes.

    Each has `exemplars` one-hot codes. A class with more examples than that is clustered, and a
    code learns its cluster's mean, which has the least squared error to all of its members. The
    fit gathers these means once, and each batch is then one step on all of them.

    The experts train in one pass but share nothing: the loss is a sum over experts, Adam works
    weight by weight, and each expert's gradient is clipped on its own. An unseen sequence has no
    code, so in validation it is inferred, and the loss is the free energy a value.
    """

    predictor: ExpertEnsemble

    def __init__(
        self,
        shape: Shape,
        classes: Classes,
        exemplars: int = 4,
        units: int = 10,
        input_noise: float = 0.1,
        output_noise: float = 0.0,
        likelihood: Spec | None = None,
        inference: Spec | None = None,
        optimizer: Spec | None = None,
    ) -> None:
        require_count("model.exemplars", exemplars)
        spec = {
            "part": "expert_ensemble",
            "inputs": shape,
            "classes": classes,
            "shots": exemplars,
            "units": units,
            "likelihood": likelihood or {"part": "gaussian", "variance": 1.0},
            "inference": inference or _PAPERS_RULE,
        }
        super().__init__(spec, optimizer or {"rate": 0.04, "warmup": 0.025, "clip": 0.1})
        self.save_hyperparameters()
        self.input_noise, self.output_noise = input_noise, output_noise

    @classmethod
    def for_data(cls, data: Data, **settings: Any) -> Self:
        """By default, a code for each example of the largest class, up to a limit."""
        largest = int(np.bincount(data.train.targets(data.classes)).max())
        if settings.get("exemplars") is None:
            settings["exemplars"] = data.shots or min(largest, _MOST_EXEMPLARS)
        module = super().for_data(data, **settings)
        if largest > settings["exemplars"]:
            module.findings.notes.append(
                f"The experts learnt all {len(data.train)} examples, as the means of up to "
                f"{settings['exemplars']} clusters a class (model.exemplars)."
            )
        return module

    def on_train_start(self) -> None:
        if self.trainer.ckpt_path is not None:
            return  # a resumed fit keeps its exemplars
        x, y = all_examples(self.trainer.train_dataloader or ())
        self.check(x, y)
        exemplars = self.predictor.exemplars
        for number, name in enumerate(self.predictor.classes.tolist()):
            if not len(members := x[y == number]):
                raise InputError(f"The class {name!r} has no training example.")
            exemplars[:, number] = _exemplars(members, len(exemplars))

    def losses(self, x: Tensor, y: Tensor) -> Losses:
        if not self.training:
            return self._inferred(x)
        targets = self.predictor.exemplars
        shots, experts = targets.shape[:2]
        code = torch.eye(shots, device=x.device)[:, None].expand(-1, experts, -1)
        code = (code + self.input_noise * torch.randn_like(code)).clamp(0, 1)
        if self.output_noise:
            targets = targets + self.output_noise * torch.randn_like(targets)
        errors = self.predictor.generator.lstm.squared_error(code, targets)
        return Losses({"loss": errors.sum() / (shots * math.prod(targets.shape[2:]))})

    def _inferred(self, x: Tensor) -> Losses:
        if not len(x):  # with several devices, one may get nothing of the last batch
            return Losses({"loss": x.sum()})
        with self.predictor.evaluating():
            readout = self.predictor.read(Observation(x), unknown=False)
        assert readout.free_energy is not None
        return Losses({"loss": readout.free_energy.mean() / x[0].numel()}, readout.probabilities)

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        gradient = self.predictor.generator.lstm.weight.grad
        if gradient is not None and self.settings.clip is not None:
            gradient.renorm_(2, 0, self.settings.clip)


def _exemplars(members: Tensor, count: int) -> Tensor:
    """`count` sequences for a class: its own, repeated if too few, or its clusters' means."""
    if len(members) <= count:
        return members[torch.arange(count) % len(members)]
    from sklearn.cluster import KMeans

    with warnings.catch_warnings(action="ignore"):  # copies may leave fewer distinct clusters
        found = KMeans(count, random_state=0).fit(members.flatten(1).numpy()).cluster_centers_
    return torch.from_numpy(found).unflatten(1, members.shape[1:])
