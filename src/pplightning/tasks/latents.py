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
        rows = zip(samples.ids.tolist(), labels, codes.round(5).tolist(), strict=True)
        header = ["id", "label", *(f"z{number}" for number in range(codes.shape[1]))]
        write_csv(context.folder / "latents.csv", header, ([i, y, *z] for i, y, z in rows))
        findings = Findings(notes=[f"The codes of {len(samples):,} samples are in latents.csv."])
        if context.figures:
            from pplightning.report import charts

            points, axis = np.pad(codes, ((0, 0), (0, 1))), "latent"
            if codes.shape[1] > 2:
                centred = codes - codes.mean(0)
                axes = np.linalg.eigh(centred.T @ centred).eigenvectors[:, ::-1]
                points, axis = centred @ axes, "principal axis"
            png = charts.scatter(points[:, :2], samples.labels, axis)
            caption = "The encoder's code for each sample."
            findings.pictures = [Picture("latents", "The latent space", caption, [png])]
        return findings
