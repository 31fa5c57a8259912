"""Examples by class. `owners` has each example's class, and every class has an example."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence


def groups(owners: Tensor) -> list[Tensor]:
    """For each class, the numbers of its examples."""
    return list(owners.argsort(stable=True).split(owners.bincount().tolist()))


def members(owners: Tensor) -> Tensor:
    """The same as one table (class, example), in which a smaller class is padded with −1."""
    return pad_sequence(groups(owners), batch_first=True, padding_value=-1)


def best_members(costs: Tensor, table: Tensor, count: int) -> Tensor:
    """The numbers of each class's `count` examples of lowest cost: (sample, class, count).

    `table` is from `members`, and `costs` are (sample, class, example), with ∞ for its padding.
    A class with too few examples repeats its best one.
    """
    order = costs.topk(count, largest=False).indices
    best = table.expand_as(costs).gather(2, order)
    return best.where(best >= 0, best[..., :1]).clamp(min=0)


def ranks(owners: Tensor) -> Tensor:
    """Each example's place within its class, from 0, for `owners` in rising order."""
    counts = owners.bincount()
    return torch.arange(len(owners), device=owners.device) - (counts.cumsum(0) - counts)[owners]


def class_means(values: Tensor, owners: Tensor) -> Tensor:
    """(example, ...) → (class, ...)."""
    counts = owners.bincount().view(-1, *[1] * (values.ndim - 1))
    return values.new_zeros(len(counts), *values.shape[1:]).index_add_(0, owners, values) / counts


def siblings(examples: Tensor, owners: Tensor, count: int) -> Tensor:
    """Pairs each example with the `count` nearest others of its class: (pair, 2) numbers."""
    pairs = []
    for own in groups(owners):
        flat = examples[own].flatten(1)
        apart = torch.cdist(flat, flat).fill_diagonal_(torch.inf)
        near = own[apart.topk(min(count, len(own) - 1), largest=False).indices]
        pairs.append(torch.stack([own[:, None].expand_as(near), near], 2).flatten(0, 1))
    return torch.cat(pairs)


def kept(owners: np.ndarray, most: int, newest: int = 0) -> np.ndarray:
    """The numbers of up to `most` examples a class, class by class.

    The last `newest` examples are preferred. Otherwise the choice is random, but always the same.
    """
    priority = np.random.default_rng(0).random(len(owners))
    priority[len(owners) - newest :] -= 1
    order = np.lexsort((priority, owners))
    chosen = np.sort(order[ranks(torch.from_numpy(owners[order])).numpy() < most])
    return chosen[owners[chosen].argsort(kind="stable")]
