"""Two accounts of a sequence that need no template: its rhythm and its motifs.

Both take the input as context. Their hypotheses are the classes, and they have no latent to step:
the precision is solved for, which turns a squared error into its logarithm.
"""

from abc import abstractmethod

import torch
from torch import Tensor
from torch.nn import functional

from pplightning.inference import Generator, Observation, State
from pplightning.inputs.sequences import resampler


class LocalAccount(Generator):
    classes: int

    def guess(self, observed: Observation) -> State:
        numbers = torch.arange(self.classes, device=observed.values.device)
        return State(numbers.expand(len(observed), -1), {})

    @abstractmethod
    def energy(self, state: State, observed: Observation) -> Tensor:
        """Free energy a value: (sample, hypothesis)."""


def _trust(observed: Observation, width: int, stride: int) -> Tensor:
    """The weight of each window, near zero if it overlaps a gap: (sample, channel, window)."""
    assert observed.mask is not None
    return functional.avg_pool1d(observed.mask.float(), width, stride) ** 8 + 1e-6


class Rhythm(LocalAccount):
    """Predicts each step of a channel from the steps before it, by ridge regression."""

    _ORDER, _RIDGE, _FLOOR = 16, 0.01, 1e-3

    def __init__(self, groups: list[Tensor]) -> None:
        self.classes, self.order = len(groups), min(self._ORDER, groups[0].shape[2] // 4)
        moments = torch.stack([self._moments(Observation(x.double())).mean(0) for x in groups], 1)
        past, present = moments[..., :-1, :-1], moments[..., :-1, -1:]
        ridge = self._RIDGE * torch.eye(self.order + 1).to(past)
        weights = torch.linalg.solve(past + ridge, present)
        # A row [1, past, present] times a filter is the prediction error: (channel, row, class).
        self.filters = functional.pad(-weights[..., 0], (0, 1), value=1).mT.float()
        explained = (present.mT @ weights)[..., 0, 0]
        self.variance = (moments[..., -1, -1] - explained).float() + self._FLOOR

    def _rows(self, values: Tensor) -> Tensor:
        return functional.pad(values.unfold(2, self.order + 1, 1), (1, 0), value=1)

    def _moments(self, observed: Observation) -> Tensor:
        rows = self._rows(observed.values)
        if observed.mask is None:
            return rows.mT @ rows / rows.shape[2]
        weight = _trust(observed, self.order + 1, 1)[..., None]
        return (rows * (weight / weight.sum(2, keepdim=True))).mT @ rows

    def energy(self, state: State, observed: Observation) -> Tensor:
        """2 log((v + e) / 2) − log v: the error's variance e, under the expert's own, v."""
        moments = self._moments(observed).transpose(0, 1)  # (channel, sample, row, row)
        products = (moments.flatten(1, 2) @ self.filters).unflatten(1, moments.shape[1:3])
        error = (products * self.filters[:, None]).sum(2).clamp(min=0) + self._FLOOR
        own = self.variance[:, None]
        return (2 * ((own + error) / 2).log() - own.log()).mean(0).gather(1, state.hypotheses)

    def generate(self, state: State, observed: Observation) -> Tensor:
        errors = (self._rows(observed.values) @ self.filters).permute(0, 3, 1, 2)
        chosen = errors.take_along_dim(state.hypotheses[..., None, None], 1)
        return observed.values[:, None] - functional.pad(chosen, (self.order, 0))


class Motifs(LocalAccount):
    """Explains each short window by the class's nearest window, from any time in any exemplar.

    `level` is how much of a window's mean counts, and `floor` is the least error.
    """

    _SHARES, _POINTS, _EXEMPLARS = (0.08, 0.25), 10, 32

    def __init__(self, groups: list[Tensor], level: float, floor: float) -> None:
        self.classes, self.floor, like = len(groups), floor, groups[0]
        self.groups = [x[:: -(-len(x) // self._EXEMPLARS)] for x in groups]
        self.widths = [max(3, int(share * like.shape[2])) for share in self._SHARES]
        self.pools: dict[int, Tensor] = {}
        self.banks: dict[int, list[tuple[Tensor, Tensor]]] = {}
        for width in self.widths:
            pool = torch.tensor(resampler(width, min(width, self._POINTS))).to(like)
            self.pools[width] = pool - (1 - level) * pool.mean(1, keepdim=True)
            banks = (self._cut(x, width, 8).flatten(0, 1) for x in self.groups)
            self.banks[width] = [(-2 * bank.T, bank.square().sum(1)) for bank in banks]

    @staticmethod
    def _windows(values: Tensor, width: int, density: int) -> Tensor:
        """`density` windows start within each window's length: (n, window, channel, width)."""
        return values.unfold(2, width, max(1, width // density)).transpose(1, 2)

    def _cut(self, values: Tensor, width: int, density: int) -> Tensor:
        return (self._windows(values, width, density) @ self.pools[width]).flatten(2)

    def energy(self, state: State, observed: Observation) -> Tensor:
        labels, each = state.hypotheses.flatten(), state.hypotheses.shape[1]
        order = labels.argsort()
        present, counts = (
            found.tolist() for found in labels[order].unique_consecutive(return_counts=True)
        )
        samples, total = order // each, labels.new_zeros(len(labels), dtype=torch.float)
        for width, banks in self.banks.items():
            windows = self._cut(observed.values, width, 2)
            nearest = torch.cat(
                [
                    torch.addmm(banks[label][1], group.flatten(0, 1), banks[label][0]).amin(1)
                    for label, group in zip(present, windows[samples].split(counts), strict=True)
                ]
            ).view(len(labels), -1)
            error = (nearest + windows.square().sum(2)[samples]).clamp(min=0) / windows.shape[2]
            surprise = (error + self.floor).log()
            if observed.mask is None:
                total[order] += surprise.mean(1)
            else:
                weight = _trust(observed, width, max(1, width // 2)).mean(1)[samples]
                total[order] += (surprise * weight).sum(1) / weight.sum(1)
        return (total / len(self.banks)).view(-1, each)

    def generate(self, state: State, observed: Observation) -> Tensor:
        """The nearest long windows, moved to the input's level and averaged where they overlap."""
        width, x = self.widths[-1], observed.values
        total = x.new_zeros(*state.hypotheses.shape, *x.shape[1:])
        cover = x.new_zeros(x.shape[2])
        windows, own = self._cut(x, width, width), self._windows(x, width, width)
        for label in state.hypotheses.unique().tolist():
            directions, norms = self.banks[width][label]
            stock = self._windows(self.groups[label], width, 8).flatten(0, 1)
            found = stock[(windows @ directions + norms).argmin(2)]
            found = found + (own - found).mean(3, keepdim=True)
            chosen = (state.hypotheses == label)[..., None, None]
            for first, window in enumerate(found.unbind(1)):
                total[..., first : first + width] += chosen * window[:, None]
        for first in range(windows.shape[1]):
            cover[first : first + width] += 1
        return total / cover
