"""How near inference comes to equilibrium, and how near a rule's update is to backprop's."""

from collections.abc import Iterable

import torch
from torch import Tensor

from pplightning.inference import State
from pplightning.methods.pcn.layers import numbered
from pplightning.methods.pcn.rules import Lesson, Settled


def disequilibrium(lesson: Lesson, end: Settled) -> Tensor:
    """‖∂F/∂states‖ where inference ended, over the same at the forward pass. 0 is equilibrium."""
    hidden = [f"state_{number}" for number in range(1, lesson.hierarchy.depth)]

    def steepness(state: State) -> Tensor:
        gradients = end.objective.gradients(state, lesson.observed, hidden)
        return _flat(gradients.values()).norm()

    return steepness(end.state) / steepness(lesson.forward_pass).clamp(min=1e-30)


def cosines(lesson: Lesson, energy: Tensor) -> dict[int, Tensor]:
    """For each block that learns, the cosine between the gradient of `energy` and backprop's."""
    observed = lesson.observed
    blocks = {
        number: weights
        for number, block in enumerate(lesson.hierarchy.up, 1)
        if (weights := [p for p in block.parameters() if p.requires_grad])
    }
    if not blocks:
        return {}
    every = [weight for weights in blocks.values() for weight in weights]
    loss = lesson.hierarchy.backprop()(numbered(observed, {}), observed).mean()
    ours, theirs = (
        iter(torch.autograd.grad(value, every, retain_graph=True, materialize_grads=True))
        for value in (energy, loss)
    )
    found = {}
    for number, weights in blocks.items():
        first, second = (_flat([next(source) for _ in weights]) for source in (ours, theirs))
        found[number] = (_unit(first) * _unit(second)).sum()
    return found


def _flat(tensors: Iterable[Tensor]) -> Tensor:
    return torch.cat([tensor.flatten() for tensor in tensors])


def _unit(vector: Tensor) -> Tensor:
    """Scaled by its largest entry first, since a faint gradient's square would underflow."""
    return torch.nn.functional.normalize(vector / vector.abs().max().clamp(min=1e-30), dim=0)
