"""Images a second, clean and damaged: python benchmarks/predictive_speed.py RUN ..."""

import sys
from functools import partial
from itertools import product

import torch
from measuring import medians, publish

import pplightning
from pplightning.data.catalog import open_data
from pplightning.data.corruptions import NAMES, SEVERITIES, corrupt
from pplightning.models import storage

EACH = 20  # images a cell of the suite


def row(run: str) -> list[str]:
    model, origin = pplightning.load(run), storage.read(run)["pplightning"]["run"]
    cells = list(product(NAMES, SEVERITIES))
    clean = open_data(origin["data"], 0).test.x[: EACH * len(cells)]
    batches = model.inputs.observe(*model.inputs.check(clean)).values.split(EACH)
    damaged = torch.cat([corrupt(x, *cell) for x, cell in zip(batches, cells, strict=True)])
    works = [partial(model.predict, x) for x in (clean, damaged.permute(0, 2, 3, 1).numpy())]
    return [f"`{origin['name']}`", *(f"{len(clean) / t:,.0f}" for t in medians(*works, repeats=3))]


if __name__ == "__main__":
    publish("predictive speed", ["Model", "Clean", "Damaged"], map(row, sys.argv[1:]))
