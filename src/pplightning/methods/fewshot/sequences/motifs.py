"""The term that explains a sequence piece by piece, with no regard to when each piece comes."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from pplightning.inference import Observation, State, Term
from pplightning.inputs.sequences import resampler

_SHARES = (0.08, 0.25)  # the windows' widths, as shares of the length
_POINTS = 8  # a window is shrunk to this many steps
_DENSITY = 4  # stored windows that start within the width of one
_AT_ONCE = 200_000  # values of stored windows that are compared at a time, to stay in the cache


@dataclass(frozen=True)
class _Scale:
    """The windows of one width."""

    width: int
    stride: int  # between an input's windows
    shrink: Tensor  # (width, point)
    stored: Tensor  # (class, window, channel × point)
    norms: Tensor  # (class, 1, window): their squared norms


class Motifs(Term):
    """Explains each short window by the class's nearest window, from any time in any exemplar.

    The energy is the mean of log(squared error + `floor`) over the input's windows. `exemplars` are
    (class, example, channel, time). `level`, from 0 to 1, is how much of a window's mean counts.
    """

    constant = True

    def __init__(self, exemplars: Tensor, level: float, floor: float) -> None:
        super().__init__()
        self.exemplars, self.floor, self.scales = exemplars, floor, []
        for share in _SHARES:
            width = max(3, int(share * exemplars.shape[3]))
            stride = max(1, width // _DENSITY)
            shrink = torch.tensor(resampler(width, min(width, _POINTS))).to(exemplars)
            shrink = shrink - (1 - level) * shrink.mean(1, keepdim=True)
            stored = _described(exemplars, shrink, stride).flatten(1, 2)
            norms = torch.linalg.vector_norm(stored, dim=2).square()[:, None]
            self.scales.append(_Scale(width, 2 * stride, shrink, stored, norms))

    def energy(self, state: State, observed: Observation) -> Tensor:
        first, second = (self._energy(scale, state.hypotheses, observed) for scale in self.scales)
        return first.lerp(second, 0.5)

    def _energy(self, scale: _Scale, classes: Tensor, observed: Observation) -> Tensor:
        windows = _described(observed.values, scale.shrink, scale.stride)
        count = max(1, _AT_ONCE // (classes.shape[1] * scale.stored.shape[1:].numel()))
        nearest = [
            _nearest(scale, windows[first : first + count], classes[first : first + count])
            for first in range(0, len(windows), count)
        ]
        error = torch.cat(nearest).add_((windows * windows).sum(2)[:, None]).relu_()
        surprise = error.div_(windows.shape[2]).add_(self.floor).log_()
        if observed.mask is None:
            return surprise.mean(2)
        seen = functional.avg_pool1d(observed.mask.float(), scale.width, scale.stride)
        weight = (seen**8 + 1e-6).mean(1, keepdim=True)  # near zero where a window overlaps a gap
        return (surprise * weight).sum(2) / weight.sum(2)

    def predict(self, state: State, observed: Observation) -> Tensor:
        """The nearest long windows, moved to the input's level and averaged where they overlap."""
        width, shrink, x = self.scales[-1].width, self.scales[-1].shrink, observed.values
        total = x.new_zeros(*state.hypotheses.shape, *x.shape[1:])
        cover = x.new_zeros(x.shape[2])
        stride = max(1, width // 16)
        windows, own = _described(x, shrink, stride), _windows(x, width, stride)
        starts = range(0, x.shape[2] - width + 1, stride)
        for label in state.hypotheses.unique().tolist():
            stock = _windows(self.exemplars[label], width, stride).flatten(0, 1)
            stored = _described(self.exemplars[label], shrink, stride).flatten(0, 1)
            found = stock[(stored.square().sum(1) - 2 * windows @ stored.T).argmin(2)]
            found = found + (own - found).mean(3, keepdim=True)
            chosen = (state.hypotheses == label)[..., None, None]
            for first, window in zip(starts, found.unbind(1), strict=True):
                total[..., first : first + width] += chosen * window[:, None]
        for first in starts:
            cover[first : first + width] += 1
        return (total / cover).where(cover > 0, x[:, None])


def _windows(values: Tensor, width: int, stride: int) -> Tensor:
    """(..., channel, time) → (..., window, channel, width)."""
    return values.unfold(-1, width, stride).transpose(-3, -2)


def _described(values: Tensor, shrink: Tensor, stride: int) -> Tensor:
    """(..., channel, time) → (..., window, channel × point)."""
    return (_windows(values, len(shrink), stride).contiguous() @ shrink).flatten(-2)


def _nearest(scale: _Scale, windows: Tensor, classes: Tensor) -> Tensor:
    """The least ‖stored‖² − 2 stored · window in each class: (sample, hypothesis, window)."""
    norms, stored = (t.index_select(0, classes.flatten()) for t in (scale.norms, scale.stored))
    each = windows[:, None].expand(-1, classes.shape[1], -1, -1).flatten(0, 1)
    return torch.baddbmm(norms, each, stored.mT, alpha=-2).amin(2).view(*classes.shape, -1)
