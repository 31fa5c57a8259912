"""From a constructor's arguments to the plain data that a checkpoint can hold."""

from collections.abc import Mapping, Sequence
from typing import Any

from pplightning.errors import InputError, require_count
from pplightning.registry import Spec


def plain(value: Any) -> Any:
    """Arrays, tuples and config objects as Python's own numbers, lists and dicts."""
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Sequence) and not isinstance(value, str):
        return [plain(item) for item in value]
    return value


def completed(spec: Spec) -> Spec:
    """A stored model's spec, from one whose `inputs` may be a shape and `classes` a count."""
    spec = plain(spec)
    if "inputs" in spec and not isinstance(shape := spec["inputs"], dict):
        if not (isinstance(shape, list) and shape):
            raise InputError(f"shape is one sample's, such as (1, 28, 28), not {shape!r}.")
        for side in shape:
            require_count("Each size in shape", side)
        pixels = len(shape) == 3 and shape[0] in (1, 3)
        spec["inputs"] = {"part": "image_inputs" if pixels else "tensor_inputs", "shape": shape}
    if "classes" in spec and not isinstance(count := spec["classes"], list):
        require_count("classes", count)
        spec["classes"] = list(range(count))
    if spec.get("classes") == []:
        raise InputError("This model needs labelled data.")
    return spec
