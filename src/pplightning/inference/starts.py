"""Where inference begins."""

from pplightning.inference.objective import FreeEnergy
from pplightning.inference.parts import Start
from pplightning.inference.state import Observation, State
from pplightning.registry import register


@register("guess")
class Guess(Start):
    """The generator's own guess: a VAE's encoder, or the uniform code for every expert."""

    def __call__(self, objective: FreeEnergy, observed: Observation) -> State:
        return objective.generator.guess(observed)
