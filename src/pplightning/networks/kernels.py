"""What the CPU kernels share: how Numba compiles them, and their working memory."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from pplightning.networks.lanes import LANES

Floats = NDArray[np.float32]

# No kernel allocates, so reference counting, which is an atomic operation for each view, is off.
compiled = njit(cache=True, nogil=True, error_model="numpy", _nrt=False)
inlined = njit(forceinline=True, error_model="numpy", _nrt=False)


def aligned(size: int) -> Floats:
    """That many zeros, starting on a cache line."""
    memory = np.zeros(size + LANES, np.float32)
    start = -memory.ctypes.data // memory.itemsize % LANES
    return memory[start : start + size]
