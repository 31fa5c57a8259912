"""What a task is given."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from pplightning.data.readers import read_samples
from pplightning.data.split import Split
from pplightning.errors import InputError
from pplightning.models.classifier import Classifier
from pplightning.models.generative import GenerativeClassifier
from pplightning.models.stored import Stored
from pplightning.registry import Spec
from pplightning.report.content import Findings, Look

if TYPE_CHECKING:
    from pplightning.data.module import Data

T = TypeVar("T")


@dataclass
class Context:
    """A model, a folder to write in, and samples: `input`, or else a split of the run's data."""

    stored: Stored
    folder: Path
    open_data: "Callable[[], Data]"  # called only when needed, since it imports Lightning
    input: str | list[str] | None = None
    split: str = "test"
    figures: bool = True
    name: str = "model"
    reading: Spec = field(default_factory=dict)  # how to read `input`: data.time and the like
    origin: Spec = field(default_factory=dict)  # what its checkpoint says of the model's run

    @property
    def model(self) -> Classifier:
        """The stored model, for a task that needs a classifier."""
        if not isinstance(self.stored, Classifier):
            raise InputError(
                "This is a first stage, such as a VAE alone, and not a classifier. A VAE has "
                "task=sample and task=latents. To classify, train on it with vae= or features=."
            )
        return self.stored

    def able(self, ability: Callable[..., T], needs: str) -> T:
        """The model, if it has this one of `models.abilities`. `needs` begins the error if not."""
        model: Any = self.stored
        if not isinstance(model, ability):  # type: ignore[arg-type]
            raise InputError(f"{needs}, and this is a {model.spec['part']} model.")
        return model

    def generative(self, task: str) -> GenerativeClassifier:
        _ = self.model
        return self.able(GenerativeClassifier, f"task={task} needs a generative model")

    def look(self, samples: Split | None = None) -> Look:
        """How to draw the model's inputs, on the time axis of the first of `samples`."""
        inputs, ends = self.stored.inputs, ("start", "end")
        if samples is not None and inputs.style == "series":
            times = samples.times[0] if samples.times else None
            steps = np.shape(samples.x[0])[-1]
            first, last = ("step 0", steps - 1) if times is None else times[[0, -1]].tolist()
            ends = _spelt(first), _spelt(last)
        return Look(inputs.style, inputs.drawable, inputs.names or (), ends)

    @cached_property
    def data(self) -> "Data":
        return self.open_data()

    @cached_property
    def samples(self) -> Split:
        if self.input is not None:
            return read_samples(self.input, self.stored.inputs, **self.reading)
        if not (split := getattr(self.data, self.split)):
            raise InputError(
                f"This run has no {self.split} split. Name a file with input=PATH, "
                "or use split=train."
            )
        return split

    def of_any_split(self) -> "Context":
        """This context, or without a test split, one of the validation or training samples.

        It is for tasks that score nothing, and so can do with any samples.
        """
        if self.input is not None or self.split != "test" or self.data.test:
            return self
        return replace(self, open_data=lambda: self.data, split="val" if self.data.val else "train")

    def pick(self, choice: object) -> Split:
        """The sample that `source=` or `target=` names: a file, a class's first, or an index.

        Where a number is also a class, `at:3` is the index 3.
        """
        name = str(0 if choice is None else choice)
        if Path(name).is_file():
            return read_samples(name, self.stored.inputs, **self.reading)[np.array([0])]
        samples = self.of_any_split().samples
        given = np.unique([] if samples.labels is None else samples.labels)
        classes = getattr(self.stored, "classes", given)
        places = {str(label).casefold(): place for place, label in enumerate(classes.tolist())}
        places |= {str(label): place for place, label in enumerate(classes.tolist())}
        if self.input is None:
            name = self.data.aliases.get(name.casefold(), name)
        place = places.get(name, places.get(name.casefold()))
        if choice is not None and place is not None and samples.labels is not None:
            if not len(members := np.flatnonzero(samples.targets(classes) == place)):
                raise InputError(f"No sample here is of class {name!r}.")
            return samples[members[:1]]
        index = name.removeprefix("at:")
        if not index.isdecimal() or int(index) >= len(samples):
            raise InputError(
                f"{name!r} is not a file, an index below {len(samples)} or a class "
                f"({', '.join(map(str, classes[:30]))})."
            )
        return samples[np.array([int(index)])]


def _spelt(time: object) -> str:
    return f"{time:.10g}" if isinstance(time, float) else str(time)


class Task(ABC):
    """One thing that infer.py can do. Its constructor takes the settings in conf/task."""

    sharded = False  # whether every rank takes part; otherwise rank 0 does it all

    @abstractmethod
    def run(self, context: Context) -> Findings: ...
