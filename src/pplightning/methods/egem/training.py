"""Training EGEM's LSTM experts."""

import torch
from torch import Tensor

from pplightning.data.module import Data
from pplightning.errors import InputError
from pplightning.methods.egem.ensemble import ExpertEnsemble
from pplightning.models import storage
from pplightning.registry import Spec, register
from pplightning.training.module import Losses, TrainedModel


@register("lstm_experts")
class Experts(TrainedModel):
    """Each expert learns to generate its exemplars from their one-hot codes.

    They train in one pass but share nothing: the loss is a sum over experts, Adam works weight by
    weight, and each expert's gradient is clipped on its own.
    """

    predictor: ExpertEnsemble

    def __init__(
        self,
        data: Data,
        units: int,
        input_noise: float,
        output_noise: float,
        likelihood: Spec,
        inference: Spec,
        optimizer: Spec,
    ) -> None:
        if data.shots is None:
            raise InputError("LSTM experts need data.shots: their code has one entry an example.")
        spec = {
            "part": "expert_ensemble",
            "inputs": data.inputs,
            "classes": data.classes.tolist(),
            "shots": data.shots,
            "units": units,
            "likelihood": likelihood,
            "inference": inference,
        }
        super().__init__(storage.create(spec, ExpertEnsemble), data, optimizer, scored=False)
        self.input_noise, self.output_noise = input_noise, output_noise
        data.batch_size = len(data.train)
        self.predictor.exemplars.copy_(self._by_code(data.tensors(data.train)[0]))

    def _by_code(self, x: Tensor) -> Tensor:
        """All exemplars, class after class → (code, class, channels, time)."""
        return x.unflatten(0, (len(self.predictor.classes), -1)).transpose(0, 1)

    def losses(self, x: Tensor, y: Tensor) -> Losses:
        targets = self._by_code(x)
        shots, experts = targets.shape[:2]
        code = torch.eye(shots, device=x.device)[:, None].expand(-1, experts, -1)
        code = (code + self.input_noise * torch.randn_like(code)).clamp(0, 1)
        if self.output_noise:
            targets = targets + self.output_noise * torch.randn_like(targets)
        errors = self.predictor.generator.lstm.squared_error(code, targets)
        return Losses({"loss": errors.sum() / (shots * x[0].numel())})

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        gradient = self.predictor.generator.lstm.weight.grad
        if gradient is not None and self.settings.clip is not None:
            gradient.renorm_(2, 0, self.settings.clip)
