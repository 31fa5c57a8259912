"""Choosing device and precision from the hardware."""

import ctypes
import os
import platform
import sys
from typing import Any

import torch

from pplightning import ranks
from pplightning.errors import InputError


def accelerator(wanted: str) -> str:
    """`cuda`, `mps` or `cpu`."""
    present = {"cuda": torch.cuda.is_available(), "mps": torch.mps.is_available(), "cpu": True}
    choices = {"auto": ("cuda", "cpu"), "gpu": ("cuda", "mps")}.get(wanted, (wanted,))
    for choice in choices:
        if present.get(choice):
            return choice
    found = ", ".join(name for name, there in present.items() if there)
    raise InputError(f"trainer.accelerator={wanted} is not available. This machine has: {found}.")


def device_count(wanted: str) -> int:
    return torch.cuda.device_count() if accelerator(wanted) == "cuda" else 1


def device(wanted: str) -> torch.device:
    """This process's device."""
    if (kind := accelerator(wanted)) != "cuda":
        return torch.device(kind)
    index = int(os.environ.get("LOCAL_RANK", 0))
    if index >= torch.cuda.device_count():
        raise InputError(f"trainer.devices asks for more than the {device_count(kind)} GPUs here.")
    torch.cuda.set_device(index)
    torch.backends.cudnn.deterministic = True
    return torch.device(kind, index)


def precision(wanted: str | int, on: torch.device) -> str | int:
    """`auto` is bfloat16 where the device computes it natively, and float32 elsewhere."""
    if wanted != "auto":
        return wanted
    if on.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = on.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
    return "bf16-mixed" if native else "32-true"


def peak_memory_gb() -> float | None:
    """This process's largest resident size so far."""
    if sys.platform == "win32":
        return None
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9, 2)


def describe(on: torch.device) -> dict[str, Any]:
    processor = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
    return {
        "device": torch.cuda.get_device_name(on) if on.type == "cuda" else on.type,
        "processor": processor,
        "bfloat16": precision("auto", on) == "bf16-mixed",
        "threads": torch.get_num_threads(),
        "processes": ranks.count(),
        "system": platform.system(),
    }


def keep_freed_memory() -> None:
    """Make glibc keep freed memory for reuse.

    By default it returns large blocks to the system, and every step then pays to get them back.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 1 << 29)
        libc.mallopt(mmap_threshold, 1 << 25)
