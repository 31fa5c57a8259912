"""The classifier on top of any features."""

from collections.abc import Sequence

from torch import nn

from pplightning.errors import require_share
from pplightning.networks.kinds import linear


class Head(nn.Sequential):
    """Features → logits. The thesis puts the same 512-512-10 head, with dropout, on every model."""

    def __init__(
        self, width: int, classes: int, hidden: Sequence[int] = (512, 512), dropout: float = 0.0
    ) -> None:
        require_share("model.head.dropout", dropout)
        layers: list[nn.Module] = []
        for units in hidden:
            layers += [linear(width, units, "model.head.hidden"), nn.ReLU(inplace=True)]
            layers.append(nn.Dropout(dropout))
            width = units
        super().__init__(*layers, nn.Linear(width, classes))
