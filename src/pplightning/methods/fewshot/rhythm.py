"""The term that predicts each step of a sequence from the steps before it."""

import torch
from torch import Tensor
from torch.nn import functional

from pplightning.inference import Observation, State
from pplightning.methods.fewshot.class_term import ClassTerm
from pplightning.methods.fewshot.motifs import window_trust


class Rhythm(ClassTerm):
    """Predicts each step of a channel from the steps before it, by ridge regression."""

    _ORDER, _RIDGE, _FLOOR = 16, 0.01, 1e-3

    def __init__(self, groups: list[Tensor]) -> None:
        super().__init__()
        self.order, like = min(self._ORDER, groups[0].shape[2] // 4), groups[0]
        exact = (Observation(x.cpu().double()) for x in groups)  # not every device has float64
        moments = torch.stack([self._moments(x).mean(0) for x in exact], 1)
        past, present = moments[..., :-1, :-1], moments[..., :-1, -1:]
        ridge = self._RIDGE * torch.eye(self.order + 1).to(past)
        weights = torch.linalg.solve(past + ridge, present)
        # A row [1, past, present] times a filter is the prediction error: (channel, row, class).
        self.filters = functional.pad(-weights[..., 0], (0, 1), value=1).mT.to(like)
        explained = (present.mT @ weights)[..., 0, 0]
        self.variance = (moments[..., -1, -1] - explained).to(like) + self._FLOOR

    def _rows(self, values: Tensor) -> Tensor:
        return functional.pad(values.unfold(2, self.order + 1, 1), (1, 0), value=1)

    def _moments(self, observed: Observation) -> Tensor:
        rows = self._rows(observed.values)
        if observed.mask is None:
            return rows.mT @ rows / rows.shape[2]
        weight = window_trust(observed, self.order + 1, 1)[..., None]
        return (rows * (weight / weight.sum(2, keepdim=True))).mT @ rows

    def energies(self, observed: Observation) -> Tensor:
        """2 log((v + e) / 2) − log v: the error's variance e, under the expert's own, v."""
        moments = self._moments(observed).transpose(0, 1)  # (channel, sample, row, row)
        products = (moments.flatten(1, 2) @ self.filters).unflatten(1, moments.shape[1:3])
        error = (products * self.filters[:, None]).sum(2).clamp(min=0) + self._FLOOR
        own = self.variance[:, None]
        return (2 * ((own + error) / 2).log() - own.log()).mean(0)

    def predict(self, state: State, observed: Observation) -> Tensor:
        errors = (self._rows(observed.values) @ self.filters).permute(0, 3, 1, 2)
        chosen = errors.take_along_dim(state.hypotheses[..., None, None], 1)
        return observed.values[:, None] - functional.pad(chosen, (self.order, 0))
