"""The term that predicts how long a sequence lasts."""

from torch import Tensor

from pplightning.inference import Observation
from pplightning.methods.fewshot.class_term import ClassTerm
from pplightning.methods.fewshot.grouping import class_means

_LEAST = 0.05  # the least spread of the log length, for when all examples are equally long
_TAILS = 3  # the t distribution's degrees of freedom


class Duration(ClassTerm):
    """A Student's t on the log length: far from every class's usual length, it favours none."""

    def __init__(self, lengths: Tensor, owners: Tensor) -> None:
        super().__init__()
        known = bool(lengths.all())  # format 1 did not store them, and they are then 0
        logs = lengths.clamp(min=1).log()
        self.usual = class_means(logs, owners)
        within = (logs - self.usual[owners]).square().sum()
        prior = _LEAST**2 + logs.var(correction=0) / 4  # which counts as two examples
        self.variance = (within + 2 * prior) / (len(logs) - len(self.usual) + 2)
        self.precision = known / (_TAILS * self.variance)

    def energies(self, observed: Observation) -> Tensor:
        error = observed.features["length"].clamp(min=1).log_()[:, None] - self.usual
        return (error * error).mul_(self.precision).log1p_()
