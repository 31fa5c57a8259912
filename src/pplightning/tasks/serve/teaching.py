"""Teaching a few-shot model, example by example."""

import copy
import threading
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from pplightning.errors import InputError
from pplightning.inputs.images import ImageInputs
from pplightning.inputs.photos import PhotoInputs
from pplightning.inputs.sequences import SequenceInputs
from pplightning.methods.fewshot.kinds import fit_experts
from pplightning.models import storage
from pplightning.models.classifier import Classifier
from pplightning.registry import Spec
from pplightning.tasks.serve.pictures import picture
from pplightning.tasks.serve.samples import Sample

MAX_LESSONS, MAX_TEXT = 2000, 200
_LISTED = 300  # of the loaded run's examples


@dataclass(frozen=True)
class Lesson:
    sample: Sample
    label: str | int
    name: str


@dataclass(frozen=True)
class _Knowledge:
    """`model` is fitted to the `lessons` and to the examples of `base`, the loaded run."""

    base: Any
    lessons: tuple[Lesson, ...]
    model: Any


class Teacher:
    """Adds examples to a few-shot model and removes them. An example is known by its name.

    Every change is fitted on a copy, and written to `folder`, before it takes effect. So nothing is
    lost when a change is refused, or when the server is stopped.
    """

    def __init__(self, model: Any, folder: Path, origin: Spec, photos: bool = False) -> None:
        if model is not None:
            model = copy.copy(model)
            model.names = list(_distinct(model.names, ()))
        self._known = _Knowledge(model, (), model)
        self._folder, self._photos = folder, photos
        self._origin = {"name": "taught"} | origin
        self._saved: tuple[Any, Path] | None = None
        self._changing = threading.Lock()

    @property
    def model(self) -> Classifier | None:
        return self._known.model

    def teach(self, lessons: Sequence[Lesson]) -> None:
        """Add examples. A sample that was taught before takes its new label."""
        for lesson in lessons:
            _require_text("label", str(lesson.label))
            _require_text("name", lesson.name)
        with self._changing:
            known = self._known
            new = {_identity(lesson): lesson for lesson in lessons}
            old = [lesson for lesson in known.lessons if _identity(lesson) not in new]
            if len(old) + len(new) > MAX_LESSONS:
                raise InputError(
                    f"The page takes up to {MAX_LESSONS:,} examples. For more, save the model "
                    "and use train.py extend=RUN."
                )
            taken = [*(known.base.names if known.base else ()), *(lesson.name for lesson in old)]
            names = _distinct([lesson.name for lesson in new.values()], taken)
            named = [replace(one, name=name) for one, name in zip(new.values(), names, strict=True)]
            # Where the preprocessing is settled, earlier lessons need not go through it again.
            settled = known.base or (self._photos and old and old[0].sample.style == "image")
            if settled and len(old) == len(known.lessons):
                model = self._fitted(known.model, named)
            else:
                model = self._fitted(known.base, [*old, *named])
            self._adopt(_Knowledge(known.base, (*old, *named), model))

    def remove(self, name: str) -> None:
        with self._changing:
            base, lessons = self._known.base, self._known.lessons
            others = tuple(lesson for lesson in lessons if lesson.name != name)
            if len(others) == len(lessons):
                if base is None or name not in base.names:
                    raise InputError(f"There is no example named {name!r}.")
                base = base.without([base.names.index(name)])
            self._adopt(_Knowledge(base, others, self._fitted(base, others) if others else base))

    def _adopt(self, known: _Knowledge) -> None:
        if known.model is None:
            self._latest.unlink(missing_ok=True)
        else:
            storage.save(known.model, self._latest, self._origin)
        self._known = known

    def _fitted(self, base: Any, lessons: Sequence[Lesson]) -> Any:
        x, first = [lesson.sample.x for lesson in lessons], lessons[0].sample
        labels, names = [lesson.label for lesson in lessons], [lesson.name for lesson in lessons]
        if base is not None:
            return copy.copy(base).partial_fit(x, labels, names)
        # Without a run to keep to, the preprocessing is fitted anew, to all that has been taught.
        if any(lesson.sample.style != first.style for lesson in lessons):
            raise InputError("One model cannot mix pictures, pen strokes and recordings.")
        if first.style == "image":
            inputs = (PhotoInputs if self._photos else ImageInputs).fitted(x)
        else:
            inputs = SequenceInputs.fitted(x, style=first.style, names=first.channels)
        return fit_experts(inputs, x, labels, {}, names=names)

    @property
    def _latest(self) -> Path:
        return self._folder / "checkpoints" / "best.ckpt"

    def save(self) -> Path:
        """The model as it is now, as a run of its own that later lessons leave alone."""
        with self._changing:
            if (model := self.model) is None:
                raise InputError("There is nothing to save yet. Teach it an example first.")
            if self._saved is None or self._saved[0] is not model or not self._saved[1].exists():
                runs = (self._folder / f"taught_{number}" for number in count(1))
                run = next(run for run in runs if not run.exists())
                storage.save(model, run / "checkpoints" / "best.ckpt", self._origin)
                self._saved = model, run
            return self._saved[1]

    def farewell(self) -> list[str]:
        """The note to print when the server stops."""
        kept = self._latest.exists()
        return [f"What was taught is kept: use model={self._folder}"] if kept else []

    def listed(self) -> tuple[Classifier | None, Spec]:
        """The model and its examples: all that were taught, and of a large run the first few."""
        known = self._known
        if (model := known.model) is None:
            return None, {"examples": [], "counts": []}
        taught, seen = {lesson.name for lesson in known.lessons}, Counter[int]()
        examples, each = [], max(1, _LISTED // len(model.classes))
        classes = model.classes.tolist()
        for number, (name, owner) in enumerate(
            zip(model.names, model.owners.tolist(), strict=True)
        ):
            seen[owner] += name not in taught
            if name in taught or seen[owner] <= each:
                drawn = picture(model.inputs, model.exemplars[number])
                examples.append(
                    {
                        "name": name,
                        "label": classes[owner],
                        "taught": name in taught,
                        "picture": drawn,
                    }
                )
        return model, {"examples": examples, "counts": model.owners.bincount().tolist()}


def _identity(lesson: Lesson) -> tuple[tuple[int, ...], bytes]:
    return np.shape(lesson.sample.x), lesson.sample.x.tobytes()


def _require_text(what: str, text: str) -> None:
    if not text.strip() or len(text) > MAX_TEXT:
        raise InputError(f"A {what} needs 1 to {MAX_TEXT} characters.")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in text):
        raise InputError(f"A {what} cannot hold control characters, such as a line break.")


def _distinct(names: Sequence[str], taken: Collection[str]) -> Iterator[str]:
    """The names, with a number after any that is in use."""
    used, numbers = set(taken), Counter[str]()
    for name in names:
        free = name
        while free in used:
            numbers[name] += 1
            free = f"{name} ({numbers[name] + 1})"
        used.add(free)
        yield free
