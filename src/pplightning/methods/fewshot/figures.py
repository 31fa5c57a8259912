"""What a few-shot model shows of its own examples."""

from typing import TYPE_CHECKING

from pplightning.inference import Belief
from pplightning.methods.fewshot.fitting import HeldOut
from pplightning.report import charts
from pplightning.report.canvas import short
from pplightning.report.content import Look, Picture
from pplightning.report.samples import Cell, grid, wrapped

if TYPE_CHECKING:
    from pplightning.methods.fewshot.classifier import FewShotExperts

_MATCHES, _SUSPECTS = 3, 8


def _name(model: "FewShotExperts", example: int) -> str:
    name = model.names[example]
    return name if len(name) <= 24 else f"…{name[-23:]}"


def matches(model: "FewShotExperts", belief: Belief, look: Look) -> Picture:
    """The examples that the winning class drew on, taking each term's first choices first."""
    used = [belief.best(a.examples)[0] for a in belief.terms.values() if a.examples is not None]
    ranked = sorted((rank, n) for numbers in used for rank, n in enumerate(numbers.tolist()))
    chosen = list(dict.fromkeys(number for _, number in ranked))[:_MATCHES]
    cells = [Cell(look.draw(model.exemplars[number]), _name(model, number)) for number in chosen]
    names = ", ".join(model.names[number] for number in chosen)
    caption = f"The input, and the training examples that explain it best: {names}."
    plain = Look(look.style, look.draw, look.channels)
    png = grid(plain, [[Cell(look.draw(belief.observed[0]), "input"), *cells]], scale=1.6)
    return Picture("matches", "The examples that matched", caption, [png])


def unexplained(belief: Belief, look: Look, usual: float) -> Picture:
    """The photograph, shaded where a patch's error nears `usual`, an example's worst patch's."""
    errors = belief.terms["patches"].error
    assert errors is not None
    photo = look.draw(belief.observed[0])
    shade = ((look.draw(errors[0, 0]) / (usual + 1e-6) - 0.7) / 0.4).clip(0, 1)
    cells = [Cell(photo, "input"), Cell(photo, "unexplained", evidence=-shade)]
    caption = "Purple parts look like nothing in the training photographs: a defect, or a novelty."
    return Picture(
        "unexplained", "What no class explains", caption, [grid(look, [cells], scale=2.6)]
    )


def review(model: "FewShotExperts", held: HeldOut) -> list[Picture]:
    """The held-out examples' confusion matrix, and those of them whose labels look wrong."""
    caption = f"How {len(held.examples):,} examples were classified while left out of the model."
    png = charts.confusion(held.confusion(len(model.classes)), model.classes.tolist())
    pictures = [Picture("held_out", "Held-out confusion matrix", caption, [png])]
    inputs, cells = model.inputs, []
    for number, *labels in held.mistakes()[:_SUSPECTS]:
        given, found = (short(label, 12) for label in model.classes[labels])
        title = f"{_name(model, number)}\nlabelled {given}\nlooks like {found}"
        cells.append(Cell(inputs.drawable(model.exemplars[number]), title))
    if cells:
        caption = "The other examples speak most clearly against these labels. Check them."
        png = grid(Look(inputs.style, channels=inputs.names or ()), wrapped(cells, 4), scale=1.4)
        pictures.append(Picture("suspects", "Examples that may be mislabelled", caption, [png]))
    return pictures
