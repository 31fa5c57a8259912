"""The discriminative LSTM that the EGEM paper compares with."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from pplightning.networks.kinds import Features
from pplightning.registry import register


@register("forward_lstm")
class ForwardLSTM(Features):
    """One LSTM layer's last hidden state: (batch, channels, steps) → (batch, units)."""

    def __init__(self, shape: Sequence[int], units: int) -> None:
        super().__init__()
        channels, steps = shape
        self.width = units
        self.lstm = nn.LSTM(channels, units, batch_first=True)
        # Chrono initialisation (Tallec and Ollivier 2018): memories of 1 to `steps` steps, without
        # which little gradient reaches the start of a long sequence.
        gates = self.lstm.get_parameter("bias_ih_l0").detach().view(4, units)
        gates[1] = torch.empty(units).uniform_(1, steps).log()
        gates[0] = -gates[1]

    def forward(self, sequences: Tensor) -> Tensor:
        _, (hidden, _) = self.lstm(sequences.transpose(1, 2).contiguous())
        return hidden[0]
