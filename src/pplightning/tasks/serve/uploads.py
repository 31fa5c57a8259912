"""What is in a file that was dropped on the page: its samples, or the events of a recording."""

from pathlib import Path
from typing import Any

import numpy as np

from pplightning.data.readers import read_recordings
from pplightning.data.split import Recording, Split
from pplightning.models.abilities import Spots
from pplightning.models.classifier import Classifier
from pplightning.registry import Spec
from pplightning.tasks.serve import samples
from pplightning.tasks.serve.answers import answers
from pplightning.tasks.serve.pictures import numbers

_COLUMNS = 1000  # of a recording's outline


def contents(content: bytes, suffix: str, model: Classifier | None, reading: Spec) -> Spec:
    inputs = None if model is None else model.inputs
    with samples.uploaded(content, suffix) as path:
        split = samples.read(path, inputs, reading)
        if model is not None and isinstance(model, Spots) and _is_running(split, model):
            return _spotted(path, model, reading)
        samples.require_few(len(split))
        found = samples.described(split, samples.of_images(path, inputs))
    if model is not None:
        found = [one | answer for one, answer in zip(found, answers(model, split.x), strict=True)]
    return {"samples": found, "channels": split.channels}


def _is_running(split: Split, model: Any) -> bool:
    """Whether a file is a continuous recording: it has rest between gestures, or is very long."""
    longest = max(model.examples.features["length"].max().item(), model.inputs.shape[1])
    return bool(split.background) or (len(split) == 1 and split.x[0].shape[-1] > 2 * longest)


def _spotted(path: Path, model: Classifier, reading: Spec) -> Spec:
    """The events are the samples, so that each can be explained or taught."""
    assert isinstance(model, Spots)
    recording = read_recordings(path, model.inputs, **reading)[0]
    events = model.spot(recording.x)
    found = [
        event._asdict()
        | {"id": f"{_time(recording, event.start)} to {_time(recording, event.end)}"}
        | {"x": numbers(recording.x[:, event.start : event.end])}
        for event in events
    ]
    steps = recording.x.shape[1]
    about = {"steps": steps, "clock": recording.clock or "step", "outline": _outline(recording.x)}
    about["ends"] = [_time(recording, 0), _time(recording, steps - 1)]
    return {"samples": found, "channels": recording.channels, "recording": about}


def _time(recording: Recording, step: int) -> str:
    return str(step if recording.times is None else recording.times.take(step, mode="clip"))


def _outline(x: np.ndarray) -> list[list[float]]:
    """Few enough values to draw: the lowest and the highest of each short stretch, in turn."""
    if x.shape[1] > 2 * _COLUMNS:
        edges = np.linspace(0, x.shape[1], _COLUMNS, endpoint=False).astype(int)
        extremes = [bound.reduceat(x, edges, axis=1) for bound in (np.fmin, np.fmax)]
        x = np.stack(extremes, 2).reshape(len(x), -1)
    return numbers(x)
