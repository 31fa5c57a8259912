"""The term that explains a sequence piece by piece, with no regard to when each piece comes."""

import torch
from torch import Tensor
from torch.nn import functional

from pplightning.inference import Observation, State, Term
from pplightning.inputs.sequences import resampler


class Motifs(Term):
    """Explains each short window by the class's nearest window, from any time in any exemplar.

    `level` is how much of a window's mean counts, and `floor` is the least error.
    """

    constant = True
    _SHARES, _POINTS, _DENSITY, _EXEMPLARS = (0.08, 0.25), 8, 4, 32

    def __init__(self, groups: list[Tensor], level: float, floor: float) -> None:
        super().__init__()
        self.floor, like = floor, groups[0]
        self.groups = [x[:: -(-len(x) // self._EXEMPLARS)] for x in groups]
        self.widths = [max(3, int(share * like.shape[2])) for share in self._SHARES]
        self.pools: dict[int, Tensor] = {}
        self.banks: dict[int, list[tuple[Tensor, Tensor]]] = {}
        for width in self.widths:
            pool = torch.tensor(resampler(width, min(width, self._POINTS))).to(like)
            self.pools[width] = pool - (1 - level) * pool.mean(1, keepdim=True)
            banks = (
                self._cut(x, width, max(1, width // self._DENSITY)).flatten(0, 1)
                for x in self.groups
            )
            self.banks[width] = [(-2 * bank.T, bank.square().sum(1)) for bank in banks]

    @staticmethod
    def _windows(values: Tensor, width: int, stride: int) -> Tensor:
        """(sample, window, channel, width)."""
        return values.unfold(2, width, stride).transpose(1, 2)

    def _cut(self, values: Tensor, width: int, stride: int) -> Tensor:
        return (self._windows(values, width, stride) @ self.pools[width]).flatten(2)

    def energy(self, state: State, observed: Observation) -> Tensor:
        labels, each = state.hypotheses.flatten(), state.hypotheses.shape[1]
        order = labels.argsort()
        present, counts = (
            found.tolist() for found in labels[order].unique_consecutive(return_counts=True)
        )
        samples, total = order // each, labels.new_zeros(len(labels), dtype=torch.float)
        for width, banks in self.banks.items():
            stride = 2 * max(1, width // self._DENSITY)
            windows = self._cut(observed.values, width, stride)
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
                seen = functional.avg_pool1d(observed.mask.float(), width, stride)
                weight = (seen**8 + 1e-6).mean(1)[samples]  # near zero where it overlaps a gap
                total[order] += (surprise * weight).sum(1) / weight.sum(1)
        return (total / len(self.banks)).view(-1, each)

    def predict(self, state: State, observed: Observation) -> Tensor:
        """The nearest long windows, moved to the input's level and averaged where they overlap."""
        width, x = self.widths[-1], observed.values
        total = x.new_zeros(*state.hypotheses.shape, *x.shape[1:])
        cover = x.new_zeros(x.shape[2])
        stride = max(1, width // 16)
        windows, own = self._cut(x, width, stride), self._windows(x, width, stride)
        starts = range(0, x.shape[2] - width + 1, stride)
        for label in state.hypotheses.unique().tolist():
            stock = self._windows(self.groups[label], width, stride).flatten(0, 1)
            bank = self._cut(self.groups[label], width, stride).flatten(0, 1)
            found = stock[(bank.square().sum(1) - 2 * windows @ bank.T).argmin(2)]
            found = found + (own - found).mean(3, keepdim=True)
            chosen = (state.hypotheses == label)[..., None, None]
            for first, window in zip(starts, found.unbind(1), strict=True):
                total[..., first : first + width] += chosen * window[:, None]
        for first in starts:
            cover[first : first + width] += 1
        return (total / cover).where(cover > 0, x[:, None])
