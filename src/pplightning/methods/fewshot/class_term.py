"""The simplest kind of term in a few-shot model."""

from abc import abstractmethod

from torch import Tensor

from pplightning.inference import Observation, State, Term


class ClassTerm(Term):
    """A term without latents. It scores all classes at once, so it also ranks the shortlist."""

    constant = True

    @abstractmethod
    def energies(self, observed: Observation) -> Tensor:
        """The energy of every class: (sample, class)."""

    def energy(self, state: State, observed: Observation) -> Tensor:
        return observed.once(self, lambda: self.energies(observed)).gather(1, state.hypotheses)

    def estimate(self, state: State, observed: Observation) -> Tensor:
        return self.energy(state, observed)
