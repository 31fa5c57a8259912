"""What the few-shot classifiers of all kinds of input share."""

import copy
import math
import os
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from pplightning.errors import InputError
from pplightning.inference import Belief, Inference, Observation
from pplightning.inference.belief import concatenate
from pplightning.inputs.base import Samples
from pplightning.methods.fewshot.fitting import HeldOut, learnt
from pplightning.models import storage
from pplightning.models.generative import GenerativeClassifier
from pplightning.models.labels import check_labels, class_numbers
from pplightning.registry import Spec, construct
from pplightning.report.content import Look, Picture

T = TypeVar("T")


class FewShotExperts(GenerativeClassifier):
    """A class is its examples, and accounts for an input in several ways, each of them a term.

    The hypotheses are the classes. The arguments are what a checkpoint stores beside the tensors:

    - `names` say where each example came from, such as its file.
    - `features` gives the shape of each thing that is stored of an example beside its values.
    - `settings` are the fields of `SETTINGS`, and `inference` holds the terms' fitted precisions.
    - `asked` holds the part of those two that the user gave, which a later fit keeps to.
    - `held_out` records how the examples were classified during the fit.
    """

    SETTINGS: ClassVar[type]  # a dataclass of the method's constants, with at least `steps`
    MOST: ClassVar[int]  # the most examples that are kept of a class
    SPREAD: ClassVar[float] = 1.1  # how far the fit may move a term's log precision on its own
    CHOICES: ClassVar[Sequence[Spec]] = ({},)  # settings for the fit to choose from, usual first
    exemplars: Tensor  # (example, *input)
    owners: Tensor  # (example,): the class of each

    def __init__(
        self,
        inputs: Spec,
        classes: Sequence[Any],
        names: Sequence[str],
        features: Mapping[str, Sequence[int]],
        inference: Spec,
        settings: Spec,
        asked: Spec,
        held_out: Spec | None = None,
    ) -> None:
        super().__init__(inputs, classes, inference)
        self.names, self.settings, self.asked = names, construct(self.SETTINGS, settings), asked
        self.held_out = construct(HeldOut, held_out) if held_out else None
        count = len(names)
        described = {name: torch.zeros(count, *shape) for name, shape in features.items()}
        examples = Observation(torch.zeros(count, *self.inputs.shape), None, described)
        self._hold(examples, torch.zeros(count, dtype=torch.long))

    def _hold(self, examples: Observation, owners: Tensor) -> None:
        self.register_buffer("exemplars", examples.values)
        self.register_buffer("owners", owners)
        self.features = nn.Module()
        for name, value in examples.features.items():
            self.features.register_buffer(name, value)

    @property
    def examples(self) -> Observation:
        return Observation(self.exemplars, None, dict(self.features.named_buffers()))

    @property
    def shots(self) -> int:
        """The mean number of examples a class, rounded up."""
        return -(-len(self.owners) // len(self.classes))

    # What a kind of input supplies, beside `terms` and `prepared`.

    def suited(self, samples: Samples, classes: int) -> Spec:
        """The spec of the inputs, adapted to the first fit's samples and number of classes."""
        inputs: Spec = self.spec["inputs"]
        return inputs

    def survey(self, examples: Observation) -> None:
        """Take from the first fit's examples whatever needs no labels, and stays afterwards."""

    def from_format_1(self, exemplars: Tensor) -> Observation:
        """Examples as format 1 stored them, as `inputs` would give them today."""
        return Observation(exemplars)

    def estimate(self) -> None:
        """Set the buffers that are estimated from the examples and their classes."""

    @abstractmethod
    def usual_precisions(self) -> dict[str, float]:
        """The median of the prior on each term's precision."""

    @abstractmethod
    def updates(self) -> Spec:
        """The inference's `blocks` and `shortlist`."""

    # The steps by which a fit makes new models of this one. They share a backbone's weights.

    def _twin(self) -> Self:
        twin = copy.copy(self)
        twin._buffers, twin._modules = dict(self._buffers), dict(self._modules)
        twin.forget_derived()
        return twin

    def holding(
        self, examples: Observation, owners: Tensor, classes: np.ndarray, names: Sequence[str]
    ) -> Self:
        """A model like this one of other examples. It can predict only after `with_settings`."""
        twin = self._twin()
        twin._hold(examples, owners)
        twin.classes, twin.names, twin.held_out = classes, list(names), None
        twin.spec = self.spec | {
            "classes": classes.tolist(),
            "names": twin.names,
            "held_out": None,
            "features": {name: list(value.shape[1:]) for name, value in examples.features.items()},
        }
        return twin

    def subset(self, chosen: Tensor) -> Self:
        """`holding` only the examples for which `chosen` is true."""
        present, owners = self.owners[chosen].unique(return_inverse=True)
        names = [name for name, keep in zip(self.names, chosen.tolist(), strict=True) if keep]
        classes = self.classes[present.cpu().numpy()]
        return self.holding(self.examples[chosen], owners, classes, names)

    def with_settings(self, choice: Spec) -> Self:
        """A model of the same examples under one of `CHOICES`, at the usual precisions."""
        twin = self._twin()
        twin.derived("of the examples", lambda: self._shared)
        twin.settings = construct(self.SETTINGS, choice | self.asked["settings"])
        start = {"part": "numbered", "hypotheses": len(self.classes)}
        inference = {"steps": twin.settings.steps, "start": start, **twin.updates()}
        twin.spec = self.spec | {
            "settings": asdict(twin.settings),
            "inference": inference | self.asked["inference"],
        }
        twin.set_precisions(twin.usual_precisions())
        twin.estimate()
        return twin

    @property
    def _shared(self) -> dict[str, Any]:
        return self.derived("of the examples", dict)

    def of_examples(self, name: str, compute: Callable[[], T]) -> T:
        """Something that depends on the examples alone, computed once for all `with_settings`."""
        if name not in (shared := self._shared):
            shared[name] = compute()
        return shared[name]

    def set_precisions(self, precisions: dict[str, float]) -> None:
        inference = self.spec["inference"] | {"precisions": precisions}
        self.spec, self.inference = self.spec | {"inference": inference}, Inference.of(inference)

    def threshold_for(self, scores: Tensor) -> float:
        """The limit for unknown inputs: above 95% of known ones' scores, and further if few."""
        leeway = scores.std(correction=0) / len(scores)
        return (scores.quantile(0.95, interpolation="higher") + leeway).item() + 1e-4

    def threshold_below(self, strangers: Tensor) -> float:
        """The limit with one example a class, from each one's score under the other classes."""
        return strangers.median().item() if len(strangers) else math.inf

    def reasons(self, belief: Belief, look: Look) -> list[Picture]:
        from pplightning.methods.fewshot.figures import matches

        return [matches(self, belief, look)]

    def portraits(self, x: Any, targets: np.ndarray) -> list[Picture]:
        from pplightning.methods.fewshot.figures import review

        return review(self, self.held_out) if self.held_out else []

    def preprocessed(self, samples: Samples) -> Observation:
        """Checked samples in the model's layout and on its device, with their gaps bridged."""
        chunks = (samples[i : i + self.chunk] for i in range(0, len(samples), self.chunk))
        parts = [replace(self.inputs.observe(chunk), mask=None) for chunk in chunks]
        return concatenate(parts, self.device)

    def as_examples(self, raw: Observation) -> Observation:
        """Preprocessed samples as they are stored, with their features."""
        chunks = self.chunks(raw.map(Tensor.contiguous))
        return concatenate([self.prepared(chunk) for chunk in chunks], self.device)

    def chunks(self, examples: Observation) -> list[Observation]:
        return [examples[i : i + self.chunk] for i in range(0, len(examples), self.chunk)]

    @torch.inference_mode()  # which makes each of the many small operations quicker
    def predict_proba(self, x: Any) -> np.ndarray:
        return super().predict_proba(x)

    def partial_fit(self, x: Any, y: Any, names: Sequence[str] | None = None) -> Self:
        """Add examples, of old classes or new, and fit again. The preprocessing stays as it is."""
        samples, _ = self.inputs.check(x)
        labels = self.classes[self.owners.cpu().numpy()].tolist() + check_labels(y, len(samples))
        names = [*self.names, *(names or map(str, range(len(self.names), len(labels))))]
        with torch.inference_mode(False), self.evaluating():
            new = self.as_examples(self.preprocessed(samples))
            examples = concatenate([self.examples, new], self.device)
            vars(self).update(vars(learnt(self, examples, labels, names, newest=len(new))))
        return self

    def without(self, numbers: Sequence[int]) -> Self:
        """A new model, fitted again without the stored examples of these numbers."""
        rest = np.setdiff1d(np.arange(len(self.names)), numbers).tolist()
        if not rest:
            raise InputError("A model needs at least one example.")
        labels = self.classes[self.owners.cpu().numpy()[rest]].tolist()
        with torch.inference_mode(False), self.evaluating():
            examples = self.examples[self.owners.new_tensor(rest)]
            return learnt(self, examples, labels, [self.names[number] for number in rest])

    def add_class(self, label: Any, examples: Any) -> Self:
        """`partial_fit` with the examples of one new class."""
        if class_numbers(check_labels([label], 1), self.classes)[0] >= 0:
            raise InputError(f"The model already has the class {label!r}. Use partial_fit.")
        return self.partial_fit(examples, [label] * len(examples))

    def save(self, path: str | os.PathLike[str]) -> None:
        storage.save(self, path)
