"""A sparse code of an image's patches."""

from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor, nn
from torch.nn import functional

SIDE = 6  # of a patch
_CELLS = (4, 2)  # pooling cells a side, for the image and for it at half size
_CONTRAST_FLOOR, _WHITENING_FLOOR = 10 / 255**2, 0.1
_WHITENED = 250_000  # about as many patches as the whitening is fitted on
_AT_ONCE = 4_000_000  # code entries that stay in a CPU's cache


class PatchDictionary(nn.Module):
    """Explains each contrast-normalised, whitened patch p as Σₖ zₖ atomₖ, with z ≥ 0 and sparse.

    F(z) = ‖p − z · atoms‖² / 2 + sparsity · Σ z. A linear encoder with a ReLU learns to find z in
    one pass. The same atoms serve every position, and the image at half size.
    """

    centre: Tensor
    whitener: Tensor

    def __init__(self, shape: Sequence[int], units: int, sparsity: float) -> None:
        super().__init__()
        size, self.units, self.sparsity = shape[0] * SIDE**2, units, sparsity
        self.width = units * sum(cells**2 for cells in _CELLS)
        self.directions = nn.Parameter(functional.normalize(torch.randn(units, size)))
        self.encoder = nn.Linear(size, units)
        with torch.no_grad():
            self.encoder.weight.copy_(0.25 * self.directions)
            self.encoder.bias.fill_(-0.1)
        self.register_buffer("centre", torch.zeros(size))
        self.register_buffer("whitener", torch.eye(size))

    @property
    def atoms(self) -> Tensor:
        return functional.normalize(self.directions)

    @staticmethod
    def cut(images: Tensor) -> Tensor:
        """(n, channels, height, width) → (n, rows, columns, channels, SIDE, SIDE), as a view."""
        return images.unfold(2, SIDE, 1).unfold(3, SIDE, 1).permute(0, 2, 3, 1, 4, 5)

    @staticmethod
    def normalise(patches: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """(..., values) → the patches less their means and over their contrasts, and those two."""
        mean = patches.mean(-1, keepdim=True)
        centred = patches - mean
        power = torch.linalg.vector_norm(centred, dim=-1, keepdim=True).square() / patches.shape[-1]
        contrast = (power + _CONTRAST_FLOOR).sqrt()
        return centred.div_(contrast), mean, contrast

    def whiten(self, normalised: Tensor) -> Tensor:
        return (normalised - self.centre) @ self.whitener

    def fit_whitener(self, images: Tensor) -> None:
        every = self.cut(images)
        step = max(3, round((every.shape[:3].numel() / _WHITENED) ** 0.5))
        patches = self.normalise(every[:, ::step, ::step].flatten(3).flatten(0, 2))[0]
        variances, axes = torch.linalg.eigh(patches.T.double().cov())
        self.centre = patches.mean(0)
        self.whitener = (axes * (variances + _WHITENING_FLOOR).rsqrt() @ axes.T).float()

    def encode(self, white: Tensor) -> Tensor:
        return self.encoder(white).relu()

    def error(self, white: Tensor, code: Tensor) -> Tensor:
        return 0.5 * (white - (code @ self.atoms).float()).square().sum(-1)

    def free_energy(self, white: Tensor, code: Tensor) -> Tensor:
        return self.error(white, code) + self.sparsity * code.float().sum(-1)

    def _folded(self) -> tuple[Tensor, Tensor]:
        """The whitening and the encoder as one weight and one bias."""
        weight = self.whitener @ self.encoder.weight.T
        return weight, self.encoder.bias - self.centre @ weight

    def maps(self, images: Tensor) -> Tensor:
        """Every other patch's code, mean and contrast: (n, units + 2, height / 2, width / 2)."""
        padded = functional.pad(images, [SIDE // 2 - 1] * 4, "replicate")
        level = padded.mean((1, 2, 3), keepdim=True)
        centred = (padded - level).contiguous(memory_format=torch.channels_last)
        moments = torch.stack([centred.mean(1), centred.square().mean(1)], 1)
        mean, square = functional.avg_pool2d(moments, SIDE, 2).split(1, 1)
        contrast = ((square - mean.square()).clamp(min=0) + _CONTRAST_FLOOR).sqrt()
        # Filters of mean zero take out each patch's mean. Two empty ones make room for the tones.
        weight, bias = self._folded()
        filters = functional.pad(weight - weight.mean(0), (0, 2)).T.unflatten(1, (-1, SIDE, SIDE))
        maps = functional.conv2d(centred, filters, stride=2)
        offsets = functional.pad(bias, (0, 2)).to(maps)[:, None, None]
        maps = maps.mul_(contrast.reciprocal().to(maps)).add_(offsets).relu_()
        maps[:, -2:] = torch.cat([mean + level - 0.5, 4 * contrast - 0.5], 1)
        return maps

    def forward(self, images: Tensor) -> Tensor:
        """The square roots of the codes' means over overlapping cells: (n, width)."""
        weight, bias = self._folded()
        each = images[0, 0].numel() * self.units
        step = max(1, _AT_ONCE // each) if images.is_cpu else 256
        levels = []
        for level, cells in zip((images, functional.avg_pool2d(images, 2)), _CELLS, strict=True):
            pooled = []
            for chunk in level.contiguous().split(step):
                patches = self.normalise(self.cut(chunk).flatten(3))[0]
                codes = torch.addmm(bias, patches.flatten(0, 2), weight).relu_()
                pool = _pooling(*patches.shape[1:3], cells).to(codes).expand(len(chunk), -1, -1)
                pooled.append(pool @ codes.view(len(chunk), -1, self.units))
            levels.append(torch.cat(pooled))
        return torch.cat(levels, 1).flatten(1).sqrt_()


@lru_cache
def _pooling(rows: int, columns: int, cells: int) -> Tensor:
    """(cells², rows × columns) Gaussian weights."""

    def along(length: int) -> Tensor:
        places, centres = ((torch.arange(n) + 0.5) / n for n in (length, cells))
        weights = (-0.5 * ((places - centres[:, None]) * cells / 0.4).square()).softmax(1)
        return weights.where(weights > 1e-4, 0)  # tiny products would be slow

    with torch.inference_mode(False):
        return torch.kron(along(rows), along(columns))
