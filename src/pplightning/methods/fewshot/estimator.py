"""The few-shot classifier as a scikit-learn estimator."""

import os
import warnings
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from pplightning.errors import InputError
from pplightning.inference import Belief
from pplightning.inputs.images import ImageInputs
from pplightning.inputs.photos import PhotoInputs
from pplightning.inputs.sequences import SequenceInputs
from pplightning.methods.fewshot.classifier import FewShotExperts
from pplightning.methods.fewshot.images.experts import ImageExperts
from pplightning.methods.fewshot.kinds import fit_experts
from pplightning.methods.fewshot.photos.experts import PhotoExperts
from pplightning.models import storage
from pplightning.models.abilities import EventStream, FillsGaps, Spots
from pplightning.models.events import Event

_INPUTS: dict[str, Any] = {
    "sequences": SequenceInputs,
    "images": ImageInputs,
    "photos": PhotoInputs,
}


class ExpertClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Learns classes of sequences or images from a few examples each, and explains its decisions.

    Sequences are (n, channels, time) or a list of (channels, time), with NaN where a value is
    missing. With `kind="images"`, images are (n, height, width[, channels]) or a list of any sizes.
    `kind="photos"` takes the same, and adds a pretrained backbone. That is downloaded once, unless
    `weights` names its file.

    Nothing needs tuning. `turns` says that an image may be turned any way. `warp` scales how far an
    example may be deformed to match an input, and `steps` replaces the number of inference steps.
    """

    model_: FewShotExperts

    def __init__(
        self,
        kind: str = "sequences",
        warp: float = 1.0,
        steps: int | None = None,
        turns: bool = False,
        weights: str | None = None,
    ) -> None:
        self.kind, self.warp, self.steps = kind, warp, steps
        self.turns, self.weights = turns, weights

    def fit(
        self, X: Any, y: Any, names: Sequence[str] | None = None, background: Any = None
    ) -> Self:
        """Learn from scratch. `names`, such as file names, label the examples in explanations.

        `background` lists (channels, time) recordings of any length that hold no gesture. `spot`
        and `stream` then ignore movement like theirs.
        """
        if self.kind not in _INPUTS:
            raise InputError(f"kind is one of {', '.join(map(repr, _INPUTS))}, not {self.kind!r}.")
        if self.turns and self.kind == "sequences":
            raise InputError("turns is for images and photos, not for sequences.")
        if self.weights is not None and self.kind != "photos":
            raise InputError("weights is for kind='photos'.")
        given = self._plain_params().items()
        settings = {k: v for k, v in given if k != "kind" and v is not None and v is not False}
        model = fit_experts(_INPUTS[self.kind].fitted(X), X, y, settings, names=names)
        self.model_ = _with_background(model, background)
        if isinstance(self.model_, ImageExperts) and (hint := self.model_.advice('kind="photos"')):
            warnings.warn(hint, stacklevel=2)
        return self

    def partial_fit(
        self,
        X: Any,
        y: Any,
        classes: Any = None,
        names: Sequence[str] | None = None,
        background: Any = None,
    ) -> Self:
        """Learn from more examples, of old classes or new. `classes` is not needed."""
        if not hasattr(self, "model_"):
            return self.fit(X, y, names, background)
        _with_background(self.model_, background).partial_fit(X, y, names)
        return self

    def _plain_params(self) -> dict[str, Any]:
        """A parameter grid may hand over NumPy scalars, which a checkpoint cannot hold."""
        given = self.get_params() | {"weights": self.weights and os.fspath(self.weights)}
        return {name: np.asarray(value).item() for name, value in given.items()}

    @property
    def _fitted(self) -> FewShotExperts:
        check_is_fitted(self, "model_")
        return self.model_

    @property
    def classes_(self) -> np.ndarray:
        return self.model_.classes

    classes = classes_

    @property
    def n_features_in_(self) -> int:
        """The number of channels."""
        return self.model_.inputs.shape[0]

    def predict(self, X: Any) -> np.ndarray:
        return self._fitted.predict(X)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Calibrated probabilities, in the order of `classes_`."""
        return self._fitted.predict_proba(X)

    def explain(self, x: Any, mask: Any = None, trace: bool = False) -> Belief:
        """Every class's best explanation of each sample."""
        return self._fitted.explain(x, mask, trace)

    def unknown_score(self, x: Any) -> np.ndarray:
        """Higher for an input that is less like any class."""
        return self._fitted.unknown_score(x)

    def is_unknown(self, x: Any) -> np.ndarray:
        """Whether no class explains each input as well as it does its own examples."""
        return self._fitted.is_unknown(x)

    def unexplained(self, x: Any) -> list[np.ndarray]:
        """For each photograph, a map (height, width) of how unlike all examples each part is."""
        if not isinstance(model := self._fitted, PhotoExperts):
            raise InputError("unexplained needs kind='photos'. For others, see explain(x).error.")
        return model.unexplained(x)

    def restore(self, x: Any, mask: Any = None) -> list[np.ndarray]:
        """The sequences with their gaps filled."""
        if not isinstance(model := self._fitted, FillsGaps):
            raise InputError("restore fills sequences. For an image, use explain with a mask.")
        return model.restore(x, mask)

    def spot(self, recording: Any) -> list[Event]:
        """The gestures in a (channels, time) recording, in order."""
        return _spotting(self._fitted).spot(recording)

    def stream(self) -> EventStream:
        """Spot live: `push(steps)` and `close()` return the events that have just been decided."""
        return _spotting(self._fitted).stream()

    def add_class(self, label: Any, examples: Any) -> Self:
        """`partial_fit` with the examples of one new class."""
        self._fitted.add_class(label, examples)
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file that `pplightning.load` and infer.py read."""
        storage.save(self._fitted, path, {"estimator": self._plain_params()})

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.input_tags.allow_nan = self.kind == "sequences"
        return tags


def _spotting(model: FewShotExperts) -> Spots:
    if not isinstance(model, Spots):
        raise InputError("spot, stream and background are for sequences, not for images.")
    return model


def _with_background(model: FewShotExperts, background: Any) -> FewShotExperts:
    if background is not None:
        _spotting(model).add_background(background)
    return model
