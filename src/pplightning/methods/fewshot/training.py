"""Fitting or extending few-shot experts in a run."""

import numpy as np

from pplightning.data.module import Data
from pplightning.data.user import Files
from pplightning.errors import InputError
from pplightning.methods.fewshot.experts import FewShotExperts
from pplightning.methods.fewshot.fitting import fit_experts
from pplightning.models.classifier import Stored
from pplightning.registry import Spec, register
from pplightning.training.module import DirectModel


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
