"""Fitting or extending few-shot experts in a run, and what their held-out examples show."""

import numpy as np

from pplightning.data.module import Data
from pplightning.data.user import Files
from pplightning.errors import InputError
from pplightning.inputs.base import Inputs
from pplightning.methods.fewshot.classifier import FewShotExperts
from pplightning.methods.fewshot.fitting import HeldOut
from pplightning.methods.fewshot.images.experts import ImageExperts
from pplightning.methods.fewshot.kinds import fit_experts
from pplightning.models.abilities import Spots
from pplightning.models.stored import Stored
from pplightning.registry import Spec, build, register
from pplightning.report.content import Table
from pplightning.training.module import DirectModel


@register("few_shot")
class FewShot(DirectModel):
    """Fits few-shot experts. Given a `source` model, the data's examples are added to that."""

    predictor: FewShotExperts

    def __init__(
        self,
        data: Data,
        settings: Spec,
        inference: Spec | None = None,
        source: Stored | None = None,
        turns: bool = False,
    ) -> None:
        super().__init__()
        if turns:
            if not _of_images(data):
                raise InputError("turns is for images and photos, and these are sequences.")
            if source is not None and not source.spec.get("settings", {}).get("turns"):
                raise InputError(
                    "extend= keeps the run's settings, and it was fitted without turns."
                )
            settings = settings | {"turns": True}
        if source is None:
            x, labels, names = data.train.x, data.train.labels, list(map(str, data.train.ids))
            model = fit_experts(data.inputs, x, labels, settings, inference, names)
            note = f"Learnt from {len(model.names):,} examples."
            if unused := len(x) - len(model.names):
                note += f" {unused:,} more are copies, or past the {model.MOST:,} kept a class."
        else:
            model, note = _extended(source, data)
        if isinstance(model, Spots):
            model.add_background(data.train.background)
            if steps := sum(stretch.shape[-1] for stretch in data.train.background):
                note += f" task=spot ignores movement like the {steps:,} steps of background."
        self.predictor = model
        self.findings.notes.append(note)
        if isinstance(model, ImageExperts):
            self.findings.notes += filter(None, [model.description(), model.advice("data=photos")])
        if model.held_out is not None:
            self._review(model.held_out)

    def _review(self, held: HeldOut) -> None:
        """The held-out accuracy, in all and by class, and the labels that look wrong."""
        model, findings = self.predictor, self.findings
        classes, counts = model.classes, held.confusion(len(model.classes))
        tried, right = counts.sum(1), counts.diagonal()
        findings.metrics["train/held_out_accuracy"] = float(right.sum() / tried.sum())
        rows = [
            [str(label), str(count), f"{hits} of {of}" if of else "none held out"]
            for label, count, hits, of in zip(
                classes, model.owners.bincount().tolist(), right, tried, strict=True
            )
        ]
        findings.tables.append(
            Table("Held-out accuracy by class", ["Class", "Examples", "Right"], rows)
        )
        weakest = np.argsort(right / tried.clip(1), kind="stable")[:10]
        by_class = ", ".join(f"{rows[c][0]} {rows[c][2]}" for c in weakest)
        lead = "Held out and right" if len(classes) <= 10 else "The weakest classes when held out"
        findings.notes.append(f"{lead}: {by_class}. That covers {tried.sum():,} examples.")
        if len(lone := classes[model.owners.bincount().cpu().numpy() == 1]):
            findings.notes.append(
                f"One example cannot be held out, so that score says nothing of "
                f"{', '.join(map(str, lone[:10]))}. Such a class may seldom be predicted."
            )
        doubts = [
            [model.names[example], str(classes[truth]), str(classes[answer])]
            for example, truth, answer in held.mistakes()
        ]
        if doubts:
            title, caption = "Held-out mistakes", "The likeliest to be mislabelled come first."
            findings.tables.append(Table(title, ["Example", "Label", "Read as"], doubts, caption))


def _of_images(data: Data) -> bool:
    if isinstance(data, Files):
        return data.kind == "images"
    return build(data.inputs, Inputs).style == "image"


def _extended(model: Stored, data: Data) -> tuple[FewShotExperts, str]:
    if not isinstance(model, FewShotExperts):
        kind = model.spec["part"]
        raise InputError(f"extend= needs a run of experiment=experts, not a {kind} model.")
    if isinstance(data, Files):
        data.names = model.spec["inputs"].get("names")
        if isinstance(model, ImageExperts):
            data.sized = model.inputs.kept  # type: ignore[method-assign]
    if _of_images(data) != (model.inputs.style == "image"):
        raise InputError("The run and the data differ in kind: one is of images, and one is not.")
    known, before, examples = set(model.classes.tolist()), len(model.names), data.train
    model.partial_fit(examples.x, examples.labels, list(map(str, examples.ids)))
    new = ", ".join(str(label) for label in model.classes.tolist() if label not in known)
    note = f"The run had {before:,} examples, and now has {len(model.names):,} distinct ones."
    return model, f"{note} New classes: {new or 'none'}."
