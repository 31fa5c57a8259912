"""Everything that train.py can fit. Importing this module registers it, and imports Lightning."""

from pplightning.methods.baselines import training as baselines
from pplightning.methods.egem import training as egem
from pplightning.methods.fewshot import training as fewshot
from pplightning.methods.pcn import training as pcn
from pplightning.methods.predictive import training as predictive
from pplightning.methods.thesis import training as thesis

__all__ = ["baselines", "egem", "fewshot", "pcn", "predictive", "thesis"]
