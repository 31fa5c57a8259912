"""task=latents: each sample's code, and a plot of them by class."""

import numpy as np

from pplightning.files import write_csv
from pplightning.models.abilities import Draws
from pplightning.registry import register
from pplightning.report.content import Findings, Picture
from pplightning.tasks.base import Context, Task


@register("latents")
class Latents(Task):
    """Writes `latents.csv`. Codes of over two dimensions are plotted on their principal axes."""

    def run(self, context: Context) -> Findings:
        model = context.able(Draws, "task=latents needs a model with a VAE")
        samples = context.of_any_split().samples
        codes = model.encode(samples.x).double().numpy()
        labels = [""] * len(samples) if samples.labels is None else samples.labels.tolist()
        triples = zip(samples.ids.tolist(), labels, codes, strict=True)
        rows = ([name, label, *code.round(5).tolist()] for name, label, code in triples)
        header = ["id", "label", *(f"z{number}" for number in range(codes.shape[1]))]
        write_csv(context.folder / "latents.csv", header, rows)
        findings = Findings(notes=[f"The codes of {len(samples):,} samples are in latents.csv."])
        if context.figures:
            findings.pictures = [_picture(codes, samples.labels)]
        return findings


def _picture(codes: np.ndarray, labels: np.ndarray | None) -> Picture:
    from pplightning.report import charts

    size = codes.shape[1]
    caption = "Each dot is the code of one sample. Images that the VAE finds alike lie together."
    if size <= 2:
        points, names = np.pad(codes, ((0, 0), (0, 2 - size))), ["z0", "z1" if size == 2 else ""]
    else:
        centred = codes - codes.mean(0)
        variances, directions = np.linalg.eigh(centred.T @ centred)
        points, shares = centred @ directions[:, :-3:-1], variances[:-3:-1] / (variances.sum() or 1)
        names = [f"principal axis {n} ({s:.0%} of the variance)" for n, s in enumerate(shares, 1)]
        caption += (
            f" A code has {size} numbers, and the plot shows the two directions in which the codes "
            "vary most. Classes that overlap here may lie apart in other directions."
        )
    return Picture("latents", "The latent space", caption, [charts.scatter(points, labels, names)])
