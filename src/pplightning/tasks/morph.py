"""task=morph: inference starts from the belief about one image, and is then shown another."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pplightning.data.split import Split, places_by_label
from pplightning.errors import InputError, require_count
from pplightning.inference.belief import concatenate
from pplightning.models.abilities import ChangesItsMind
from pplightning.registry import register
from pplightning.report.content import Findings
from pplightning.tasks.base import Context, Task
from pplightning.tasks.iterations import show_iterations


@register("morph")
class Morph(Task):
    """One morph from `source` to `target`, and the success rate over `pairs` random ones."""

    def __init__(self, source: object, target: object, steps: int, pairs: int = 0) -> None:
        require_count("steps", steps)
        require_count("pairs", pairs, least=0)
        if (source is None) != (target is None) or (source is None and not pairs):
            raise InputError("task=morph needs source= and target=, or a number of pairs=.")
        self.source, self.target, self.steps, self.pairs = source, target, steps, pairs

    def run(self, context: Context) -> Findings:
        needs = "task=morph needs a latent_*, predictive or pcn_bidirectional run"
        able: Any = context.able(ChangesItsMind, needs)
        model, findings = able.imagining().using(steps=self.steps), Findings()
        if self.source is not None:
            source, target = context.pick(self.source), context.pick(self.target)
            belief = concatenate(list(_morphs(model, source, target, trace=True)))
            assert belief.trace is not None and belief.trace.probabilities is not None
            first, last = model.classes[belief.trace.probabilities[0, [0, -1]].argmax(1).numpy()]
            findings.notes.append(f"In the morph, the belief went from {first} to {last}.")
            findings.pictures = show_iterations(
                context, belief, "morph", f"{self.source} → {self.target}"
            )
        if self.pairs:
            sources, targets = _random_pairs(context.of_any_split().samples, self.pairs)
            ended = [end.probabilities.argmax(1).cpu() for end in _morphs(model, sources, targets)]
            agree = np.concatenate(ended) == context.model.predict_proba(targets.x).argmax(1)
            findings.metrics["morph/success"] = float(agree.mean())
        return findings


def _morphs(model: Any, sources: Split, targets: Split, trace: bool = False) -> Iterator[Any]:
    """A chunk at a time, the beliefs that start at the sources and are then shown the targets."""
    for held, shown in zip(model.observe(sources.x), model.observe(targets.x), strict=True):
        yield model.believe(shown, model.first_belief(held), trace)


def _random_pairs(samples: Split, count: int) -> tuple[Split, Split]:
    """The same pairs every time, each of two different classes where the labels are known."""
    labels = samples.ids if samples.labels is None else samples.labels
    members = places_by_label(labels)
    if len(members) < 2:
        raise InputError("pairs= needs samples of at least two classes.")
    random = np.random.default_rng(0)
    sources = random.integers(len(samples), size=count)
    # For each sample of a class, how many samples of other classes come before it.
    others_before = {label: own - np.arange(len(own)) for label, own in members.items()}
    targets = []
    for label in labels[sources].tolist():
        chosen = random.integers(len(samples) - len(members[label]))  # among the other classes
        targets.append(chosen + others_before[label].searchsorted(chosen, "right"))
    return samples[sources], samples[np.array(targets)]
