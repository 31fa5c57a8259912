"""What lets few-shot experts of sequences spot their classes in a continuous signal."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from pplightning.errors import InputError
from pplightning.inputs.base import plain
from pplightning.inputs.recordings import check_recording
from pplightning.inputs.sequences import resampled
from pplightning.methods.fewshot.classifier import FewShotExperts
from pplightning.models.events import Event

if TYPE_CHECKING:
    from pplightning.methods.fewshot.spotting.spotter import Spotter
    from pplightning.methods.fewshot.spotting.stream import Stream

_TEMPLATES = 160  # the most examples that a window is compared with, though every class has two
# Format 1 kept only the examples' median length, clipped to between 16 and 128 steps. These are the
# least and the greatest factor by which an example's true length may differ from that.
_DOUBTS = {16: (0.5, 1.3), 128: (0.8, 8.0)}
_USUAL_DOUBT = (0.75, 1.3)


class Background(nn.Module):
    """Stretches of signal that hold no gesture, end to end: (channel, time)."""

    values: Tensor
    lengths: Tensor

    def __init__(self, values: Tensor, lengths: Tensor) -> None:
        super().__init__()
        self.register_buffer("values", values)
        self.register_buffer("lengths", lengths)

    def stretches(self) -> list[np.ndarray]:
        return [part.cpu().numpy() for part in self.values.split(self.lengths.tolist(), 1)]

    def _load_from_state_dict(self, stored: Mapping[str, Tensor], prefix: str, *rest: Any) -> None:  # type: ignore[override]
        for name, buffer in list(self.named_buffers()):  # take on the stored sizes
            setattr(self, name, buffer.new_empty(stored[prefix + name].shape))
        super()._load_from_state_dict(stored, prefix, *rest)


class Spotting(FewShotExperts):
    """Adds `spot` and `stream`. What they need is derived from the examples and background."""

    def __init__(self, **spec: Any) -> None:
        super().__init__(**spec)
        self.background = Background(torch.zeros(self.inputs.shape[0], 0), torch.zeros(0).long())

    @abstractmethod
    def raw_examples(self) -> np.ndarray:
        """The stored examples in the user's units: (example, channel, step)."""

    def add_background(self, recordings: Any) -> None:
        """Keep more (channels, time) recordings, of any length, that hold no gesture."""
        channels, recordings = self.inputs.shape[0], plain(recordings)
        if not hasattr(recordings, "__len__") or isinstance(recordings, str):
            raise InputError("background is a list of (channels, time) arrays.")
        if getattr(recordings, "ndim", 3) < 3 - (channels == 1) and recordings.dtype != object:
            recordings = [recordings]
        checked = [
            check_recording(x, channels, f"Background {i}") for i, x in enumerate(recordings)
        ]
        parts = [*self.background.stretches(), *(x.astype(np.float32) for x in checked)]
        if parts := list({part.tobytes(): part for part in parts if part.size}.values()):
            with torch.inference_mode(False):
                values = torch.from_numpy(np.concatenate(parts, 1))
                lengths = torch.tensor([part.shape[1] for part in parts])
                self.background = Background(values, lengths).to(self.device)
            self.forget_derived()

    def spot(self, recording: Any) -> list[Event]:
        """The gestures in a (channels, time) recording, in order."""
        recording = check_recording(recording, self.inputs.shape[0], "The recording")
        stream = self.stream()
        return stream.push(recording) + stream.close()

    def stream(self) -> "Stream":
        """A stream to push steps into. It keeps to the model as it is now."""
        from pplightning.methods.fewshot.spotting.stream import Stream  # Numba is slow to import

        spotter = self.derived("spotter", self._spotter)
        # The spotter has warped the examples already, and a push has no time to do it again.
        classify = self.using(steps=0).predict_proba
        classify(np.zeros((1, *self.inputs.shape)))  # so that no push waits for what this builds
        return Stream(spotter, self.classes.tolist(), classify)

    def _spotter(self) -> "Spotter":
        from pplightning.methods.fewshot.spotting.spotter import Spotter

        owners, steps = self.owners.cpu().numpy(), self.inputs.shape[1]
        most = int(np.clip(_TEMPLATES // len(self.classes), 2, 32))
        groups = (np.flatnonzero(owners == place) for place in range(len(self.classes)))
        chosen = np.concatenate([group[::-1][:: -(-len(group) // most)] for group in groups])
        raw = self.raw_examples()[chosen]
        lengths = self.examples.features["length"].cpu().numpy()[chosen].astype(int)
        takes = [
            resampled(x, max(2, length or steps)).T.astype(float)
            for x, length in zip(raw, lengths, strict=True)
        ]
        doubts = np.where(lengths[:, None] > 0, 1.0, _DOUBTS.get(steps, _USUAL_DOUBT))
        return Spotter(takes, owners[chosen], doubts, [x.T for x in self.background.stretches()])
