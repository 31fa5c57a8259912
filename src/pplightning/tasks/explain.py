"""task=explain: why one sample gets its class."""

from collections.abc import Sequence

import torch
from torch import Tensor

from pplightning.data.corruptions import NAMES
from pplightning.errors import InputError
from pplightning.files import write_csv
from pplightning.inference import Belief, State
from pplightning.inputs.base import Samples
from pplightning.methods.fewshot.sequences import SequenceExperts
from pplightning.models.classifier import GenerativeClassifier
from pplightning.models.readout import HeadReadout
from pplightning.registry import register
from pplightning.report.canvas import short
from pplightning.report.content import Findings, Picture
from pplightning.report.samples import Cell, grid, wrapped
from pplightning.tasks.base import Context, Task
from pplightning.tasks.iterations import milestones, show_course
from pplightning.tasks.robustness import damaged

_MOST_EXPERTS, _ANIMATED = 23, 4


@register("explain")
class Explain(Task):
    """With `damage`, an image first gets that kind of the robustness suite's, at severity 2."""

    def __init__(self, source: object = None, damage: str | None = None) -> None:
        if damage is not None and damage not in NAMES:
            raise InputError(f"damage is one of {', '.join(NAMES)}, not {damage!r}.")
        self.source, self.damage = source, damage

    def run(self, context: Context) -> Findings:
        model, sample = context.generative("explain"), context.pick(self.source)
        x = sample.x if self.damage is None else damaged(model, sample.x, self.damage, 2)
        belief = model.explain(x, trace=True)
        assert belief.probabilities is not None
        confidence, place = belief.probabilities[0].max(0)
        which = f"{sample.ids[0]}, damaged by {self.damage}," if self.damage else sample.ids[0]
        note = f"Sample {which} is read as {model.classes[place]} ({confidence:.1%})."
        if sample.labels is not None:
            note += f" Its label is {sample.labels[0]}."
        if isinstance(model, HeadReadout):
            pictures = show_course(context, belief, "explain", "Inference", every=2)
            if context.figures:
                pictures.insert(0, _errors(model, belief))
            return Findings(pictures=pictures, notes=[note])

        order = belief.free_energy[0].argsort(stable=True)
        _write_competition(context, belief, order)
        pictures = _competition(model, belief, order) if context.figures else []
        if context.figures and isinstance(model, SequenceExperts):
            pictures.insert(1, _accounts(model, sample.x, belief, order[:2]))
        return Findings(pictures=pictures, notes=[note])


def _errors(model: HeadReadout, belief: Belief) -> Picture:
    views = {
        "input": belief.observed,
        "belief": belief.best(belief.prediction),
        "prediction error": 0.5 + belief.best(belief.error),
        "distrusted": belief.distrust(),
    } | model.views(belief)
    cells = [Cell(model.inputs.drawable(view[0]), name) for name, view in views.items()]
    caption = (
        "What the model was shown, what it came to believe, and the difference (grey is none)."
    )
    return Picture("explanation", "The explanation", caption, [grid("image", [cells], scale=1.6)])


def _write_competition(context: Context, belief: Belief, order: Tensor) -> None:
    assert belief.probabilities is not None
    rows = [
        [
            context.model.classes.tolist()[expert],
            round(belief.probabilities[0, expert].item(), 6),
            round(belief.free_energy[0, slot].item(), 4),
            round(belief.error[0, slot].square().mean().item(), 6),
            *(_brief(value[0, slot], None) for value in belief.latents.values()),
        ]
        for slot, expert in zip(order, belief.hypotheses[0, order].tolist(), strict=True)
    ]
    header = ["expert", "probability", "free_energy", "mean_squared_error", *belief.latents]
    write_csv(context.folder / "explain.csv", header, rows)


def _brief(latent: Tensor, most: int | None) -> str:
    values = latent.flatten().tolist()
    if not latent.is_floating_point():
        return " ".join(map(str, values))
    shown = (f"{value:.2f}".replace("0.", ".", abs(value) < 0.995) for value in values[:most])
    return " ".join(shown) + ("…" if most and len(values) > most else "")


def _competition(model: GenerativeClassifier, belief: Belief, order: Tensor) -> list[Picture]:
    draw, style, trace = model.inputs.drawable, model.inputs.style, belief.trace
    assert trace is not None
    gaps = belief.precision[0, 0] == 0
    observed = model.inputs.drawable_with_gaps(belief.observed[0], gaps)
    latent = next(iter(trace.latents))

    def cells(step: int, slots: Sequence[Tensor]) -> list[Cell]:
        energy = trace.free_energy[0, step]
        found = [Cell(observed, "input")]
        for slot in slots:
            prediction = trace.prediction[0, step, slot]
            error = (belief.observed[0] - prediction)[~gaps].square().mean()
            values = _brief(trace.latents[latent][0, step, slot], 4)
            name = short(model.classes[belief.hypotheses[0, slot]], 12)
            title = f"{name}\nF {energy[slot]:.4g}, error {error:.2g}\n{latent} {values}"
            found.append(Cell(draw(prediction), title, observed, bool(slot == energy.argmin())))
        return found

    last = trace.free_energy.shape[1] - 1
    columns = 4 if style == "series" else 6
    pictures = [
        Picture(
            "experts",
            "Each expert's best explanation",
            "From the lowest free energy F, the winner, upwards, with the mean squared error and "
            "the inferred latent. A sequence's explanation is drawn in red over the grey input.",
            [grid(style, wrapped(cells(last, list(order[:_MOST_EXPERTS])), columns), scale=1.6)],
        )
    ]
    if last:
        steps = milestones(last, max(1, last // 10))
        leaders = list(order[: _ANIMATED - (style == "series")])
        frames = [grid(style, [cells(step, leaders)], scale=1.6) for step in steps]
        caption = "The closest experts, as their latents are inferred."
        pictures.append(
            Picture("fit", "The fit", caption, frames, [f"iteration {s}" for s in steps])
        )
    return pictures


def _accounts(model: SequenceExperts, x: Samples, belief: Belief, best: Tensor) -> Picture:
    """The three predictions that make up a class's free energy, channel by channel."""
    (observed,) = model.observe(x)
    state = State(best[None].to(model.device), {})
    predictions = {"template": belief.prediction[0, best]}
    terms = {"template": belief.free_energy[0, best].clone()}
    for name, account in model.accounts.items():
        predictions[name] = account.generate(state, observed)[0].cpu()
        terms[name] = getattr(model.settings, name) * account.energy(state, observed)[0].cpu()
        terms["template"] -= terms[name]
    seen = belief.observed[0].masked_fill(belief.precision[0, 0] == 0, torch.nan).numpy()
    rows = [
        [
            Cell(predictions[name][row].numpy(), f"{name}: {terms[name][row]:.2f}", seen)
            for name in terms
        ]
        for row in range(len(best))
    ]
    caption = (
        "The winner and the runner-up each predict the input in three ways: by a warped example, "
        "by short pieces of their examples, and step by step. F is the sum, and lower is better."
    )
    names = [short(label) for label in model.classes[best.numpy()]]
    return Picture("accounts", "Three accounts", caption, [grid("series", rows, names, scale=2)])
