"""Jobs whose processes were started by torchrun, SLURM or `runs.processes`."""

import os
import secrets
from datetime import datetime


def size() -> int:
    """The number of processes that this one was started among."""
    if "RANK" in os.environ:
        return int(os.environ.get("WORLD_SIZE", 1))
    # Set within an srun step only: a batch script's own process is alone.
    return int(os.environ.get("SLURM_STEP_NUM_TASKS", 1))


def rank() -> int:
    return int(os.environ.get("RANK", os.environ.get("SLURM_PROCID", 0))) if size() > 1 else 0


def join() -> None:
    """Connect to the job's other processes, once."""
    if size() == 1:
        return
    import torch
    from torch import distributed

    if distributed.is_initialized():
        return
    if "RANK" not in os.environ:
        from lightning.pytorch.plugins.environments import SLURMEnvironment

        slurm = SLURMEnvironment()
        os.environ.update(
            WORLD_SIZE=str(size()),
            RANK=str(slurm.global_rank()),
            LOCAL_RANK=str(slurm.local_rank()),
            LOCAL_WORLD_SIZE=str(size() // int(os.environ["SLURM_STEP_NUM_NODES"])),
            GROUP_RANK=str(slurm.node_rank()),
            MASTER_ADDR=slurm.main_address,
            MASTER_PORT=str(slurm.main_port),
        )
    distributed.init_process_group("cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo")


def leave() -> None:
    if size() > 1:
        from torch import distributed

        if distributed.is_initialized():
            distributed.destroy_process_group()


def restarted() -> bool:
    """Whether SLURM requeued this job, which then carries on in the folder that it had."""
    return int(os.environ.get("SLURM_RESTART_COUNT", 0)) > 0


def run_id(command: str) -> str:
    """A name for a new run's folder: the same on every rank, and after a requeue."""
    # A terminal in an allocation may run one command twice; a batch job is run again whole.
    if "SLURM_JOB_ID" in os.environ and not os.isatty(0):
        from zlib import crc32

        return f"slurm-{os.environ['SLURM_JOB_ID']}_{crc32(command.encode()):08x}"
    fresh = f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{secrets.token_hex(3)}"
    if size() == 1:
        return fresh
    from pplightning import ranks

    join()
    return ranks.from_first(fresh)
