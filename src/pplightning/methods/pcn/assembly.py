"""From the arguments of `PredictiveCoding` to a predictor, with the spec that builds it again."""

from collections.abc import Mapping
from typing import Any

from torch import nn

from pplightning.errors import InputError
from pplightning.inputs.base import Inputs
from pplightning.methods.pcn.blocks import blocks_of
from pplightning.methods.pcn.classifier import Layered
from pplightning.networks.described import describe
from pplightning.networks.stacks import Stack, channels_last
from pplightning.registry import Spec, build
from pplightning.training.module import Classes, Shape
from pplightning.training.specs import completed, plain

_STEPS, _UPDATE = 20, {"part": "euler", "rate": 0.8}


def assembled(
    spec: Spec, networks: Mapping[str, Any], shape: Shape | None, classes: Classes | None
) -> Layered:
    """`networks` are modules or specs, by their names in the predictor. Modules are not copied."""
    for name, network in networks.items():
        if not isinstance(network, nn.Sequential | Mapping):
            raise InputError(f"{name} must be an nn.Sequential, not a {type(network).__name__}.")
    spec = plain(spec) | {"inputs": {"part": "tensor_inputs", "shape": []}, "classes": []}
    if shape is not None:
        spec |= completed({"inputs": shape})
    if classes is not None:
        spec |= completed({"classes": classes})
    built = {k: _built(k, v, spec, shape is None or classes is None) for k, v in networks.items()}
    if "inference" in spec:
        spec["inference"] = _reading(spec["inference"], len(blocks_of(built["network"])))
    model = build(spec, Layered, **built)
    if shape is not None and classes is None:
        return assembled(spec, networks, shape, model.hierarchy.shapes[-1][0])
    for name, network in networks.items():
        spec[name] = plain(describe(network) if isinstance(network, nn.Sequential) else network)
        if spec[name]["part"] == "described_stack":  # other code may rely on the usual layout
            channels_last(getattr(model, name))
    model.spec = spec
    return model


def _built(name: str, network: Any, spec: Spec, unshaped: bool) -> nn.Sequential:
    if isinstance(network, nn.Sequential):
        return network
    if unshaped and network.get("part") not in ("described_stack", "own_stack"):
        raise InputError(f"A {name} that is given as a spec needs shape and classes.")
    ends = [build(spec["inputs"], Inputs).shape, (len(spec["classes"]),)]
    return build(network, Stack).network(*(ends[::-1] if name == "down" else ends))


def _reading(given: Spec, depth: int) -> Spec:
    """Fill in the defaults of `inference`, where one `update` may stand for every level's."""
    given = dict(given)
    update = given.pop("update", _UPDATE)
    names = ["state_1", *(f"error_{number}" for number in range(2, depth + 1))]
    blocks = {name: {"update": update} for name in names}
    return {"steps": _STEPS, "start": {"part": "forward_pass"}, "blocks": blocks} | given
