"""The inference engine: move latent causes until they explain the input.

    F(z, θ) = −log p(x | deform(generate(z), θ), precision) − log p(z) − log p(θ)

Importing this package registers its parts.
"""

from pplightning.inference import deformations, likelihoods, priors, robust, solvers, starts
from pplightning.inference.belief import Belief, Status, Trace
from pplightning.inference.engine import Block, Engine
from pplightning.inference.objective import FreeEnergy
from pplightning.inference.parts import (
    ClosedForm,
    Deformation,
    Generator,
    Likelihood,
    Prior,
    Solver,
    Start,
)
from pplightning.inference.state import Observation, State

__all__ = [
    "Belief",
    "Block",
    "ClosedForm",
    "Deformation",
    "Engine",
    "FreeEnergy",
    "Generator",
    "Likelihood",
    "Observation",
    "Prior",
    "Solver",
    "Start",
    "State",
    "Status",
    "Trace",
    "deformations",
    "likelihoods",
    "priors",
    "robust",
    "solvers",
    "starts",
]
