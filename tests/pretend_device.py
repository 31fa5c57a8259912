"""A device that computes on the CPU, but objects to what a GPU would refuse or be slowed by."""

from collections import Counter

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

DEVICE = torch.device("mps")  # any name that torch knows will do
_CPU = torch.device("cpu")
# These make the host wait for the device.
_SYNCS = {"item", "tolist", "__bool__", "__int__", "__float__", "__index__", "nonzero", "bincount"}
_SYNCS |= {"unique", "unique_consecutive", "masked_select", "linalg_solve", "linalg_cholesky"}
_INDEXING = ("__getitem__", "__setitem__")


def _there(tensor):
    return getattr(tensor.untyped_storage(), "pretends", False)


def _names_it(value):
    return isinstance(value, torch.device | str) and str(value).startswith(DEVICE.type)


class PretendDevice(TorchFunctionMode):
    """Raises on mixed devices, float64 and `eigh`, and counts `syncs` and `uploads`."""

    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, function.__name__
        if name == "__get__":
            pretended = {"device": DEVICE, "is_cpu": False}
            attribute = getattr(function.__self__, "__name__", "")
            if attribute in pretended and _there(args[0]):
                return pretended[attribute]
        if name in ("__get__", "__set__", "_parse_to", "_has_compatible_shallow_copy_type"):
            return function(*args, **kwargs)
        if name in ("to", "cpu"):
            return self._transferred(name, *args, **kwargs)

        leaves = tree_leaves((args, kwargs))
        tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        inside = any(map(_there, tensors))
        if inside:
            self._check(name, args, kwargs, tensors)
        made_there = _names_it(kwargs.get("device"))
        if made_there:
            kwargs = kwargs | {"device": _CPU}
        if name in ("tensor", "as_tensor", "new_tensor") and (made_there or inside):
            self.counts["uploads"] += 1
        result = function(*args, **kwargs)
        return tree_map(self._marked, result) if inside or made_there else result

    def _check(self, name, args, kwargs, tensors):
        indexing = name in _INDEXING and _there(args[0])
        strangers = [t for t in tensors if t.ndim and not _there(t)]
        assert name not in ("numpy", "__array__") or kwargs.get("force"), "NumPy needs a CPU tensor"
        assert "eigh" not in name, "Apple GPUs have no eigh"
        if strangers and (name == "copy_" or (indexing and not strangers[-1].is_floating_point())):
            self.counts["uploads"] += 1
        else:
            assert not strangers, f"{name} mixes devices"
        masks = indexing and any(
            t.dtype == torch.bool for t in tree_leaves(args[1]) if torch.is_tensor(t)
        )
        self.counts["syncs"] += name in _SYNCS or masks

    def _transferred(self, name, tensor, *args, **kwargs):
        targets = [
            a for a in (*args, *kwargs.values()) if isinstance(a, torch.device | str | Tensor)
        ]
        there = name == "to" and _there(tensor)
        for target in targets:
            there = _there(target) if isinstance(target, Tensor) else _names_it(target)
        args, kwargs = tree_map(lambda a: _CPU if _names_it(a) else a, (args, kwargs))
        result = getattr(tensor, name)(*args, **kwargs)
        if there != _there(tensor):
            self.counts["uploads" if there else "syncs"] += 1
            result = result.clone()
        return self._marked(result) if there else result

    @staticmethod
    def _marked(value):
        if isinstance(value, Tensor):
            assert value.dtype != torch.float64, "Apple GPUs have no float64"
            value.untyped_storage().pretends = True
        return value
