"""Which tensors the CPU kernels take. Asking does not import Numba."""

import torch
from torch import Tensor


def fusable(*tensors: Tensor) -> bool:
    return all(x.is_cpu and x.dtype == torch.float32 and x.numel() > 0 for x in tensors)
