"""What the server holds for all of its clients."""

import random
from pathlib import Path
from typing import Any

import numpy as np

from pplightning.errors import InputError
from pplightning.inputs.images import ImageInputs
from pplightning.inputs.ink import background
from pplightning.models.abilities import Draws, Learns, Spots
from pplightning.models.classifier import Classifier
from pplightning.models.generative import GenerativeClassifier
from pplightning.registry import Spec
from pplightning.tasks.base import Context
from pplightning.tasks.serve import answers, pen, samples
from pplightning.tasks.serve.teaching import Teacher


class Host:
    """The model of a `context`, or none if the page starts empty.

    Teaching replaces the model and never changes it, so a request that reads `model` once is not
    disturbed by another that teaches. `second_look` is a slower inference for damaged digits.
    """

    def __init__(
        self,
        folder: Path,
        context: Context | None = None,
        reading: Spec | None = None,
        photos: bool = False,
        second_look: Spec | None = None,
    ) -> None:
        self.context = context
        self.reading = context.reading if context else reading or {}
        self._loaded = model = context.model if context else None
        self.teacher = None
        if model is None or isinstance(model, Learns):
            self.teacher = Teacher(model, folder, context.origin if context else {}, photos)
        # A second look suits a VAE of light strokes on black, and not one of photographs.
        self._careful: Classifier | None = None
        strokes = model is not None and getattr(model.inputs, "strokes", False)
        if strokes and isinstance(model, Draws) and isinstance(model, GenerativeClassifier):
            self._careful = model.using(second_look) if second_look else None

    @property
    def model(self) -> Classifier | None:
        return self.teacher.model if self.teacher else self._loaded

    def ready(self, second_look: bool = False) -> Classifier:
        """The model to answer a request with."""
        if (model := self.model) is None:
            raise InputError("There is no model yet. Teach it an example first.")
        return self._careful if second_look and self._careful else model

    def warm_up(self) -> None:
        """Answer a made-up input, so that the user's first need not wait for caches to fill."""
        for model in filter(None, (self.model, self._careful)):
            if isinstance(model.inputs, ImageInputs):
                answers.explanation(model, np.eye(64))
            elif pen.can_write(model.inputs):
                answers.explanation(model, pen.sequence(np.eye(2), model.inputs))

    def about(self) -> Spec:
        """What the page needs to know of the model."""
        model, examples = self.teacher.listed() if self.teacher else (self._loaded, {})
        about: Spec = {
            "name": self.context.name if self.context else None,
            "style": None,
            "classes": [],
            "examples": None,
            **examples,
            "has_samples": bool(
                self.context and (self.context.input or "data" in self.context.origin)
            ),
            "second_look": self._careful is not None,
            "spots": isinstance(model, Spots),
        }
        if model is None:
            return about
        inputs = model.inputs
        about |= {"style": inputs.style, "classes": model.classes.tolist()}
        if not isinstance(inputs, ImageInputs):
            return about | {"channels": inputs.names, "takes_strokes": pen.can_write(inputs)}
        stored = getattr(model, "exemplars", None)
        light = stored is not None and stored.ndim == 4 and background(stored[:64]).median() > 0.5
        return about | {
            "size": [inputs.width, inputs.height],
            "centres": inputs.strokes,
            "light_paper": bool(light),
        }

    def sample(self) -> dict[str, Any]:
        """One of the samples that another task would be run on, at random."""
        if self.context is None:
            raise InputError("There is no data set to take a sample from.")
        context = self.context = self.context.of_any_split()
        chosen = context.samples[np.array([random.randrange(len(context.samples))])]
        return samples.described(chosen, context.model.inputs.style == "image")[0]
