"""How much each term counts: its precision, fitted on held-out examples."""

import torch
from torch import Tensor
from torch.nn import functional

_SHARED = 0.5  # under the prior, the spread of a part that all log precisions have in common
_STEPS, _CLOSE = 25, 1e-3  # the most steps, and the size of a step that counts as none


def fitted_factors(energies: Tensor, truth: Tensor, spread: float) -> tuple[Tensor, float]:
    """The most probable factor on each term's energies (example, class, term), and its −log p.

    It minimises the cross-entropy of softmax(−F) under a log-normal prior around 1, by Gauss-Newton
    steps on the factors' logarithms. `spread` is the prior's spread of each one's own part.
    """
    energies, truth = energies.cpu().double(), truth.cpu()
    prior = torch.linalg.inv(_SHARED**2 + spread**2 * torch.eye(energies.shape[2]).double())
    logs = energies.new_zeros(energies.shape[2])
    for _ in range(_STEPS):
        parts = energies * logs.exp()
        probabilities = (-parts.sum(2)).softmax(1)[..., None]
        centred = parts - (probabilities * parts).sum(1, keepdim=True)
        gradient = centred[torch.arange(len(truth)), truth].sum(0) + prior @ logs
        curvature = (probabilities * centred).flatten(0, 1).T @ centred.flatten(0, 1) + prior
        step = torch.linalg.solve(curvature, gradient)
        size = step.abs().max().item()
        logs -= 0.5 * step / max(size, 1)
        if size < _CLOSE:
            break
    loss = functional.cross_entropy(-energies @ logs.exp(), truth, reduction="sum")
    return logs.exp().float(), (loss + logs @ prior @ logs / 2).item()
