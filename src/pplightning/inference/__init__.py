"""The inference engine: move latent causes until they explain the input.

    F(latents) = Σ precision · term(latents, input)

Importing this package registers its parts.
"""

from pplightning.inference import deformations, likelihoods, priors, robust, solvers, starts
from pplightning.inference.belief import Account, Belief, Solution, Status, Trace
from pplightning.inference.engine import Block, Engine
from pplightning.inference.free_energy import FreeEnergy
from pplightning.inference.parts import (
    ClosedForm,
    Deformation,
    Generator,
    Likelihood,
    Prior,
    Solver,
    Start,
)
from pplightning.inference.spec import Inference
from pplightning.inference.state import Observation, State
from pplightning.inference.terms import Reconstruction, Term

__all__ = [
    "Account",
    "Belief",
    "Block",
    "ClosedForm",
    "Deformation",
    "Engine",
    "FreeEnergy",
    "Generator",
    "Inference",
    "Likelihood",
    "Observation",
    "Prior",
    "Reconstruction",
    "Solution",
    "Solver",
    "Start",
    "State",
    "Status",
    "Term",
    "Trace",
    "deformations",
    "likelihoods",
    "priors",
    "robust",
    "solvers",
    "starts",
]
