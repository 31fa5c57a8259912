"""Networks of ordinary torch layers as plain data, which a checkpoint can hold.

A layer is `{"layer": name, **arguments}`. Only the classes listed here can be built from that.
"""

import inspect
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from pplightning.errors import InputError
from pplightning.networks.kinds import MAX_WEIGHTS
from pplightning.networks.stacks import Residual, ScaledLinear, Stack, channels_last
from pplightning.registry import Spec, register

_BY_AXES = ("Conv", "ConvTranspose", "MaxPool", "AvgPool", "AdaptiveMaxPool", "AdaptiveAvgPool")
# The layers that draw no random numbers and keep no running statistics.
STEADY: frozenset[type[nn.Module]] = frozenset(
    {nn.Sequential, Residual, nn.Linear, ScaledLinear, nn.Identity, nn.Flatten, nn.Unflatten}
    | {nn.ReLU, nn.ReLU6, nn.LeakyReLU, nn.PReLU, nn.ELU, nn.SELU, nn.GELU, nn.SiLU, nn.Mish}
    | {nn.Tanh, nn.Hardtanh, nn.Hardswish, nn.Sigmoid, nn.Softplus, nn.Softmax, nn.LogSoftmax}
    | {nn.LayerNorm, nn.GroupNorm, nn.RMSNorm, nn.Upsample, nn.PixelShuffle, nn.ZeroPad2d}
    | {getattr(nn, f"{kind}{axes}d") for kind in _BY_AXES for axes in (1, 2, 3)}
)
_VARYING = {nn.Dropout, nn.AlphaDropout} | {
    getattr(nn, f"{kind}{axes}d")
    for kind in ("BatchNorm", "InstanceNorm", "Dropout")
    for axes in (1, 2, 3)
}
_LAYERS = {layer.__name__: layer for layer in STEADY | _VARYING}


@register("described_stack")
class DescribedStack(Stack):
    """What `describe` makes of an `nn.Sequential`. `layers` may also be a list in a config."""

    def __init__(self, layers: Spec | Sequence[Spec]) -> None:
        self.whole = {"layer": "Sequential", "layers": layers}

    def network(self, inputs: Sequence[int], outputs: Sequence[int]) -> nn.Sequential:
        with torch.device("meta"):
            if any(p.numel() > MAX_WEIGHTS for p in _built(self.whole).parameters()):
                raise InputError(f"A layer of the network has over {MAX_WEIGHTS:,} weights.")
        return channels_last(_built(self.whole))


@register("own_stack")
class OwnStack(Stack):
    """What a checkpoint holds in place of a network with a user's own class, named `layer`."""

    def __init__(self, layer: str) -> None:
        self.layer = layer

    def network(self, inputs: Sequence[int], outputs: Sequence[int]) -> nn.Sequential:
        raise InputError(
            f"This model's {self.layer} has code of its own, which a checkpoint cannot hold. Pass "
            "the network again, as in PredictiveCoding.load_from_checkpoint(path, network=...), "
            "or train it as a registered Stack."
        )


def describe(network: nn.Sequential) -> Spec:
    """The spec of a `Stack` that builds the same layers, or of one that says why none can."""
    for module in network.modules():
        hooked = module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module)
        if hooked or _LAYERS.get(type(module).__name__) is not type(module):
            return {"part": "own_stack", "layer": type(module).__name__}
    if type(network) is not nn.Sequential:
        return {"part": "own_stack", "layer": type(network).__name__}
    return {"part": "described_stack", "layers": _description(network)["layers"]}


def _arguments(layer: type) -> list[str]:
    """The names of a layer's arguments. torch keeps each as an attribute of the same name."""
    named = inspect.signature(layer).parameters.values()
    names = (p.name for p in named if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD))
    return [name for name in names if name not in ("device", "dtype", "inplace")]


def _description(module: Any) -> Spec:
    spec: Spec = {"layer": type(module).__name__}
    if isinstance(module, nn.Sequential):
        return spec | {"layers": {k: _description(v) for k, v in module._modules.items()}}
    spec |= {k: getattr(module, k) for k in _arguments(type(module)) if hasattr(module, k)}
    return spec | {"bias": module.bias is not None} if "bias" in spec else spec


def _built(spec: Any) -> Any:
    name = spec.get("layer") if isinstance(spec, dict) else spec
    if not isinstance(spec, dict) or (layer := _LAYERS.get(str(name))) is None:
        raise InputError(f"A layer is given as {{layer: Linear, ...}}. {name!r} is not one.")
    given = {k: tuple(v) if isinstance(v, list) else v for k, v in spec.items() if k != "layer"}
    if issubclass(layer, nn.Sequential):
        inner = given.get("layers", ())
        named = inner.items() if isinstance(inner, dict) else enumerate(inner)
        return layer(OrderedDict((str(key), _built(item)) for key, item in named))
    for stray in given.keys() - _arguments(layer):
        raise InputError(f"The layer {name} has no setting {stray}.")
    try:
        return layer(**given)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"Wrong settings for the layer {name}: {error}") from None
