"""The term that predicts how long a sequence lasts."""

from torch import Tensor
from torch.nn import functional

from pplightning.inference import Observation
from pplightning.methods.fewshot.class_term import ClassTerm

_LEAST = 0.05  # spread of the log length, so that equally long examples do not rule out the rest
_TAILS = 3  # degrees of freedom


class Duration(ClassTerm):
    """A Student's t on the log length: far from every class's usual length, it favours none."""

    def __init__(self, lengths: Tensor, owners: Tensor) -> None:
        super().__init__()
        self.known = bool(lengths.all())  # format 1 did not store them, and they are then 0
        logs, members = lengths.clamp(min=1).log(), functional.one_hot(owners).to(lengths)
        self.usual = logs @ members / members.sum(0)
        within = (logs - self.usual[owners]).square().sum()
        prior = _LEAST**2 + logs.var(correction=0) / 4  # which counts as two examples
        self.variance = (within + 2 * prior) / (len(logs) - len(self.usual) + 2)

    def energies(self, observed: Observation) -> Tensor:
        error = observed.features["length"].clamp(min=1).log()[:, None] - self.usual
        return self.known * (error.square() / (_TAILS * self.variance)).log1p()
