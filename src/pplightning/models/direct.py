"""Models that are fitted in one go, without gradient steps."""

import numpy as np

from pplightning.data.module import Data, as_float
from pplightning.data.user import Files
from pplightning.errors import InputError
from pplightning.models.base import Model
from pplightning.predictors import storage
from pplightning.predictors.classifier import Stored
from pplightning.predictors.fewshot.experts import FewShotExperts
from pplightning.predictors.fewshot.fitting import fit_experts
from pplightning.predictors.nearest import NearestExemplar
from pplightning.registry import Spec, register
from pplightning.report.content import Findings


class DirectModel(Model):
    """Building it fits it."""

    def __init__(self) -> None:
        self.findings = Findings()


@register("nearest")
class Nearest(DirectModel):
    def __init__(self, data: Data, distance: str) -> None:
        super().__init__()
        spec = {
            "part": "nearest_exemplar",
            "inputs": data.inputs,
            "classes": data.classes.tolist(),
            "size": len(data.train),
            "distance": distance,
        }
        self.predictor = model = storage.create(spec, NearestExemplar)
        x, model.owners = data.tensors(data.train)
        model.exemplars = as_float(x)


@register("few_shot")
class FewShot(DirectModel):
    """Our experts. Given a `source` model, it gains the classes that it lacks."""

    def __init__(
        self,
        data: Data,
        settings: Spec,
        inference: Spec | None = None,
        source: Stored | None = None,
    ) -> None:
        super().__init__()
        if source is not None:
            self.predictor = self._extended(source, data)
            return
        fit = fit_experts(data.inputs, data.train.x, data.train.labels, settings, inference)
        self.predictor = fit.model
        if fit.held_out_accuracy is not None:
            self.findings.metrics["train/held_out_accuracy"] = fit.held_out_accuracy
        self.findings.notes.append(
            f"Learnt {len(data.classes)} classes from {len(data.train)} examples."
        )

    def _extended(self, model: Stored, data: Data) -> FewShotExperts:
        if not isinstance(model, FewShotExperts):
            kind = model.spec["part"]
            raise InputError(f"extend= needs a run of experiment=experts, not a {kind} model.")
        if isinstance(data, Files):
            data.names = model.spec["inputs"].get("names")
        examples, known = data.train, set(map(str, model.classes.tolist()))
        if (data.inputs["part"] == "image_inputs") != (model.inputs.style == "image"):
            raise InputError("The run and the data differ in kind: see data=images or sequences.")
        if not (new := [label for label in data.classes.tolist() if str(label) not in known]):
            raise InputError("The run already has every class in the data.")
        for label in new:
            model.add_class(label, examples[np.flatnonzero(examples.labels == label)].x)
        self.findings.notes.append(
            f"Added {', '.join(map(str, new))}. The other {len(known)} experts are as they were."
        )
        return model
