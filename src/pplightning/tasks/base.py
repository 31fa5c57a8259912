"""What a task is given."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pplightning.data.readers import read_samples
from pplightning.data.split import Split
from pplightning.errors import InputError
from pplightning.models.classifier import Classifier, GenerativeClassifier
from pplightning.report.content import Findings

if TYPE_CHECKING:
    from pplightning.data.module import Data


@dataclass
class Context:
    """A model, a folder to write in, and samples: `input`, or else a split of the run's data."""

    model: Classifier
    folder: Path
    open_data: "Callable[[], Data]"  # called only when needed, since it imports Lightning
    input: str | None = None
    split: str = "test"
    figures: bool = True
    name: str = "model"

    @cached_property
    def data(self) -> "Data":
        return self.open_data()

    @cached_property
    def samples(self) -> Split:
        if self.input is not None:
            return read_samples(self.input, self.model.inputs)
        if self.split not in ("test", "val"):
            raise InputError(f"split is test or val, not {self.split!r}.")
        split = self.data.test if self.split == "test" else self.data.val
        if not split:
            raise InputError(f"This run has no {self.split} split. Name a file with input=PATH.")
        return split

    def generative(self, task: str) -> GenerativeClassifier:
        if not isinstance(self.model, GenerativeClassifier):
            kind = self.model.spec["part"]
            raise InputError(f"task={task} needs a generative model, and this is a {kind} one.")
        return self.model

    def pick(self, choice: object) -> Split:
        """One sample: the first of a class, an index (`at:3` where 3 is a class), or a file."""
        name = str(0 if choice is None else choice)
        if Path(name).is_file():
            return read_samples(name, self.model.inputs)[np.array([0])]
        samples, classes = self.samples, self.model.classes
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


class Task(ABC):
    sharded = False  # whether every rank takes part; otherwise rank 0 does it all

    @abstractmethod
    def run(self, context: Context) -> Findings: ...
