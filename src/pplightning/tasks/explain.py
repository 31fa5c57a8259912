"""task=explain: why one sample gets its class."""

from torch import Tensor

from pplightning.data.corruptions import NAMES
from pplightning.errors import InputError
from pplightning.files import write_csv
from pplightning.inference import Belief
from pplightning.models.abilities import HasLayers
from pplightning.models.generative import GenerativeClassifier
from pplightning.registry import register
from pplightning.report.content import Findings, Look
from pplightning.tasks.base import Context, Task
from pplightning.tasks.iterations import show_iterations
from pplightning.tasks.layers import show_layers
from pplightning.tasks.robustness import damaged

_SEVERITY = 2


@register("explain")
class Explain(Task):
    """Shows the reasons for the class of `source`.

    `damage` names a kind of damage from the robustness suite, which is done to an image first.
    """

    def __init__(self, source: object = None, damage: str | None = None) -> None:
        if damage is not None and damage not in NAMES:
            raise InputError(f"damage is one of {', '.join(NAMES)}, not {damage!r}.")
        self.source, self.damage = source, damage

    def run(self, context: Context) -> Findings:
        model, sample = context.model, context.pick(self.source)
        x = sample.x if self.damage is None else damaged(model, sample.x, self.damage, _SEVERITY)
        if isinstance(model, HasLayers) and not isinstance(model, GenerativeClassifier):
            readout, findings = model.classify(x), Findings()
        else:
            generative = context.generative("explain")
            readout, belief = generative.read_with_trace(*generative.observe(x))
            findings = _reasons(context, generative, belief, context.look(sample))

        confidence, place = readout.probabilities[0].max(0)
        which = f"{sample.ids[0]}, damaged by {self.damage}," if self.damage else sample.ids[0]
        note = f"Sample {which} is read as {model.classes[place]} ({confidence:.1%})."
        if sample.labels is not None:
            note += f" Its label is {sample.labels[0]}."
        if readout.unknown is not None and readout.unknown[0]:
            note += " It is flagged as unknown: no class explains it well."
        findings.notes.append(note)
        if isinstance(model, HasLayers):
            label = int(sample.targets(model.classes)[0])
            findings.pictures += show_layers(context, model, x, int(place) if label < 0 else label)
        return findings


def _reasons(context: Context, model: GenerativeClassifier, belief: Belief, look: Look) -> Findings:
    """Write `explain.csv`, and draw the contest of the classes, or else how the belief moved."""
    from pplightning.report import reasons

    findings = Findings()
    if not model.hypotheses_are_classes:
        findings.pictures = show_iterations(context, belief, "explain", "Inference", every=2)
        if context.figures:
            findings.pictures.insert(0, reasons.errors(belief, look, model.views(belief)))
        return findings

    order = belief.free_energy[0].argsort(stable=True)
    names = [str(model.classes[number]) for number in belief.hypotheses[0].tolist()]
    _write_competition(context, belief, order)
    if context.figures:
        findings.pictures = reasons.competition(belief, look, names, order)
        findings.pictures[1:1] = model.reasons(belief, look)
        if len(order) > 1:
            winner, rival = order[:2].tolist()
            findings.pictures.insert(1, reasons.evidence(belief, look, names, winner, rival))
            findings.tables = [reasons.votes(belief, names, winner, rival)]
    return findings


def _write_competition(context: Context, belief: Belief, order: Tensor) -> None:
    """Write `explain.csv`, with a row for each class in that `order` of the hypotheses."""
    assert belief.probabilities is not None
    energies = {f"F_{name}": a.energy for name, a in belief.terms.items() if a.energy is not None}
    classes = context.model.classes.tolist()
    rows = [
        [
            classes[expert],
            round(belief.probabilities[0, expert].item(), 6),
            round(belief.free_energy[0, slot].item(), 4),
            round(belief.error[0, slot].square().mean().item(), 6),
            *(_spelt(value[0, slot]) for value in belief.latents.values()),
            *(round(energy[0, slot].item(), 4) for energy in energies.values()),
        ]
        for slot, expert in zip(order, belief.hypotheses[0, order].tolist(), strict=True)
    ]
    header = ["expert", "probability", "free_energy", "mean_squared_error"]
    write_csv(context.folder / "explain.csv", [*header, *belief.latents, *energies], rows)


def _spelt(latent: Tensor) -> str:
    return " ".join(str(round(value, 2)) for value in latent.flatten().tolist())
