"""task=restore for sequences: gaps are filled from the explanation that wins."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pplightning.data.split import Split
from pplightning.errors import InputError
from pplightning.files import write_csv
from pplightning.inputs.sequences import span
from pplightning.report.content import Findings, Picture
from pplightning.tasks.base import Context

_SHOWN = 8


def restore_sequences(context: Context, source: object, region: Sequence[int] | None) -> Findings:
    """Fill the gaps of `source`, or else of all of `input`.

    If a `region` is given, or nothing is missing, a gap is cut first and the filling is scored.
    """
    model: Any = context.model
    everything = source is None and context.input is not None
    samples = context.samples if everything else context.pick(source)
    originals, _ = model.inputs.check(samples.x)
    damaged, findings = list(originals), Findings()
    if region is not None or not any(np.isnan(sample).any() for sample in originals):
        damaged = [_cut(sample, region, span(sample, model.inputs.padding)) for sample in originals]
        if region is None:
            findings.notes.append("Nothing was missing, so the middle 30% was cut out and filled.")
    restored, labels = model.restore(damaged), model.predict(damaged)
    triples = zip(originals, damaged, restored, strict=True)
    errors = np.concatenate(
        [(new - old)[np.isnan(cut) & ~np.isnan(old)] for old, cut, new in triples]
    )
    if len(errors):
        findings.metrics["restore/error"] = float(np.sqrt(np.mean(errors**2)))
    _write(context, samples, labels, restored)
    findings.notes.append("The filled sequences, with their classes, are in restored.csv.")
    if context.figures:
        from pplightning.report.canvas import short
        from pplightning.report.samples import Cell, grid, wrapped

        cells = [
            Cell(
                restored[i], f"{short(samples.ids[i])}: {short(labels[i])}", damaged[i], under=True
            )
            for i in [i for i, sample in enumerate(damaged) if np.isnan(sample).any()][:_SHOWN]
        ]
        caption = "What was observed, in grey, and what the model fills in, in red."
        png = grid(context.look(), wrapped(cells, 2), scale=3)
        findings.pictures.append(Picture("restore", "Restoration", caption, [png]))
    return findings


def _cut(sample: np.ndarray, region: Sequence[int] | None, inside: slice) -> np.ndarray:
    """A copy with NaN in the region: by default the middle 30% of the unpadded steps, `inside`."""
    length, steps = int(inside.stop - inside.start), sample.shape[1]
    match region or [int(inside.start) + round(0.35 * length), max(1, round(0.3 * length))]:
        case [int(first), int(count)] if 0 <= first < first + count <= steps and count < steps:
            damaged = sample.copy()
            damaged[:, first : first + count] = np.nan
            return damaged
    raise InputError(f"region={region} is not a [start,length] within a sequence of {steps} steps.")


def _write(
    context: Context, samples: Split, labels: np.ndarray, restored: list[np.ndarray]
) -> None:
    """Write `restored.csv`, with a row a step and the times as the user's file gave them."""

    def rows() -> Iterator[list[Any]]:
        for i, (name, label) in enumerate(zip(samples.ids.tolist(), labels.tolist(), strict=True)):
            times = samples.times[i].tolist() if samples.times else range(restored[i].shape[1])
            for time, values in zip(times, restored[i].T, strict=True):
                yield [name, label, time, *values.tolist()]

    inputs = context.model.inputs
    names = inputs.names or [f"channel_{c}" for c in range(inputs.shape[0])]
    header = ["id", "label", samples.clock or "time", *names]
    write_csv(context.folder / "restored.csv", header, rows())
