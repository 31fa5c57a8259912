"""A folder a method. Importing this package registers their trained models and their parts.

Their LightningModules are registered by `methods.training`, since predicting needs no Lightning.
"""

from pplightning import inputs, networks
from pplightning.methods import baselines, egem, fewshot, pcn, predictive, thesis

__all__ = ["baselines", "egem", "fewshot", "inputs", "networks", "pcn", "predictive", "thesis"]
