"""The user's own photographs."""

from functools import cached_property

import numpy as np

from pplightning.data.user import Files
from pplightning.inputs.photos import ONE_CLASS_SIDE, PhotoInputs
from pplightning.registry import Spec, register


@register("photos")
class Photos(Files):
    """Photographs keep their proportions, and are scaled to an area of about `size` × `size`."""

    kind = "images"

    def sized(self, image: np.ndarray) -> np.ndarray:
        return PhotoInputs(self.asked_size or ONE_CLASS_SIDE).kept(image)

    def _size_note(self) -> str:
        return ""  # the fit says which size it chose

    @cached_property
    def inputs(self) -> Spec:
        return PhotoInputs.fitted(size=self.asked_size)
