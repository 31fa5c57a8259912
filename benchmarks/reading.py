"""The time and memory that reading large data takes: python benchmarks/reading.py"""

import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from measuring import brief, publish

from pplightning.data.readers import read_sequences

CHANNELS = "accX,accY,accZ,gyrX,gyrY,gyrZ"


def readings(count: int) -> list[str]:
    values = np.random.default_rng(0).normal(0, 10, (count, 6)).round(3)
    return [",".join(map(str, row)) for row in values.tolist()]


def write_takes(folder: Path) -> Path:
    rows = "".join(f"{10 * step},{row}\n" for step, row in enumerate(readings(150)))
    for number in range(10_000):
        (folder / f"class{number % 5}.{number}.csv").write_text(f"timestamp,{CHANNELS}\n{rows}")
    return folder


def write_recording(folder: Path, dates: bool) -> Path:
    """100 Hz, with a labelled stretch in every ten seconds."""
    rows = [f"{row},{'wave' if step < 150 else ''}\n" for step, row in enumerate(readings(1000))]
    with (path := folder / "recording.csv").open("w") as file:
        file.write(f"timestamp,{CHANNELS},label\n")
        for block in range(10_000):
            ticks = 1_700_000_000_000 + 10 * (1000 * block + np.arange(1000))
            times = np.datetime_as_string(ticks.astype("M8[ms]")) if dates else ticks
            file.writelines(map("{},{}".format, times.tolist(), rows))
    return path


def measured(path: Path) -> list[str]:
    began = time.process_time()
    read_sequences(path)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return [brief(time.process_time() - began), f"{peak:.1f} GB"]


if __name__ == "__main__":
    writers = {
        "10,000 files of 150 rows": write_takes,
        "A recording of 10 million rows": lambda folder: write_recording(folder, False),
        "The same, timed by dates": lambda folder: write_recording(folder, True),
    }
    table = []
    for name, write in writers.items():
        # A fresh process for each, so that the peak of memory is its own.
        with (
            tempfile.TemporaryDirectory() as folder,
            ProcessPoolExecutor(1, get_context("spawn")) as process,
        ):
            table.append([name, *process.submit(measured, write(Path(folder))).result()])
    publish("reading", ["Six channels and a clock", "Processor time", "Peak memory"], table)
