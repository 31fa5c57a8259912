"""Joining the processes that torchrun, SLURM or `runs.processes` started for one job.

Once they have joined, `pplightning.ranks` says which is which.
"""

import os
import secrets
from datetime import datetime
from pathlib import Path
from zlib import crc32

from pplightning import ranks


def join() -> None:
    """Connect to the other processes of this job, if there are any. A second call does nothing."""
    by_slurm = "RANK" not in os.environ
    # SLURM sets its count within an srun step only: a batch script's own process is alone.
    size = int(os.environ.get("SLURM_STEP_NUM_TASKS" if by_slurm else "WORLD_SIZE", 1))
    if size == 1 or ranks.count() > 1:
        return
    import torch

    if by_slurm:
        os.environ.update(slurm_as_torchrun(size, torch.cuda.device_count()))
    backend = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo"
    torch.distributed.init_process_group(backend)


def slurm_as_torchrun(size: int, gpus: int) -> dict[str, str]:
    """The variables that torchrun would have set for this task, which sees that many GPUs."""
    from lightning.pytorch.plugins.environments import SLURMEnvironment

    slurm = SLURMEnvironment()
    # Under --gpus-per-task=1 each task sees only its own GPU, as if it had a machine to itself.
    alone = gpus == 1
    variables = {
        "WORLD_SIZE": size,
        "RANK": slurm.global_rank(),
        "LOCAL_RANK": 0 if alone else slurm.local_rank(),
        "LOCAL_WORLD_SIZE": 1 if alone else size // int(os.environ["SLURM_STEP_NUM_NODES"]),
        "GROUP_RANK": slurm.global_rank() if alone else slurm.node_rank(),
        "MASTER_ADDR": slurm.main_address,
        "MASTER_PORT": slurm.main_port,
    }
    return {name: str(value) for name, value in variables.items()}


def leave() -> None:
    if ranks.count() > 1:
        from torch import distributed

        distributed.destroy_process_group()


def restarted() -> bool:
    """Whether SLURM requeued this job, which then carries on in the folder that it had."""
    return int(os.environ.get("SLURM_RESTART_COUNT", 0)) > 0


def run_id(command: str) -> str:
    """A name for a new run's folder: the same on every rank, and after a requeue."""
    name = f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{secrets.token_hex(3)}"
    if "SLURM_JOB_ID" in os.environ and not os.isatty(0):  # only a batch job can be requeued
        name = _numbered(f"slurm-{os.environ['SLURM_JOB_ID']}_{crc32(command.encode()):08x}")
    join()
    return ranks.from_first(name)


def _numbered(first: str) -> str:
    """A free name, as a SLURM job may run a command twice. A requeued job takes the last used."""
    names = [first]
    while any(Path("outputs").glob(f"*_{names[-1]}")):
        names.append(f"{first}_{len(names) + 1}")
    return names[-2] if restarted() and len(names) > 1 else names[-1]
