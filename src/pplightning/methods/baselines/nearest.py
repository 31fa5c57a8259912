"""The nearest-neighbour baseline."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from pplightning.errors import InputError
from pplightning.inference import Observation
from pplightning.models.classifier import Classifier, Readout
from pplightning.registry import Spec, register


@register("nearest_exemplar")
class NearestExemplar(Classifier):
    """All the probability goes to the class of the nearest of `size` exemplars."""

    exemplars: Tensor
    owners: Tensor

    def __init__(self, inputs: Spec, classes: Sequence[Any], size: int, distance: str) -> None:
        super().__init__(inputs, classes)
        if distance not in ("euclidean", "dtw"):
            raise InputError(f"model.distance is euclidean or dtw, not {distance!r}.")
        self.distance = distance
        self.register_buffer("exemplars", torch.zeros(size, *self.inputs.shape))
        self.register_buffer("owners", torch.zeros(size, dtype=torch.long))

    def read(self, observed: Observation) -> Readout:
        if observed.mask is not None:
            raise InputError("Nearest neighbour cannot use a mask or a sequence with gaps.")
        x, exemplars = (t.flatten(1, -2).cpu().double() for t in (observed.values, self.exemplars))
        if self.distance == "dtw":
            from aeon.distances import dtw_pairwise_distance

            threads = torch.get_num_threads()
            found = dtw_pairwise_distance(x.numpy(), exemplars.numpy(), n_jobs=threads)
            torch.set_num_threads(threads)  # Numba has reset the OpenMP that it shares with torch
            distances = torch.from_numpy(found)
        else:
            distances = torch.cdist(x.flatten(1), exemplars.flatten(1))
        nearest = self.owners.cpu()[distances.argmin(1)]
        return Readout(functional.one_hot(nearest, len(self.classes)).float())
