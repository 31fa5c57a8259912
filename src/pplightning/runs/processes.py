"""Running a job here, in a process of its own, or in one process a device.

Lightning's own launcher replays the command line in each process, which under a sweep would run
the whole sweep again. Here each process is handed the one resolved job.
"""

import multiprocessing
import os
import socket
import sys
import threading
import traceback
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

from pplightning import ranks
from pplightning.errors import InputError, message_for, require_count
from pplightning.importing import without_collecting
from pplightning.runs import cluster
from pplightning.runs.job import Job
from pplightning.runs.signals import Stopped, stop_on_signals

_GRACE_SECONDS = 10
_PRELOADED = {
    "train": ["pplightning.runs.training", "torch._dynamo"],  # which every optimiser imports
    "infer": ["pplightning.runs.inferring"],
}


def run(job: Job, isolated: bool = False) -> None:
    """Do the job. An `isolated` one cannot take this process down, whatever happens to it."""
    cluster.join()
    if ranks.count() > 1:
        if _too_small_to_split(job):
            first = ranks.rank() == 0
            cluster.leave()
            os.environ.update(RANK="0", WORLD_SIZE="1", LOCAL_RANK="0", LOCAL_WORLD_SIZE="1")
            if not first:
                return
        _execute(job)
        cluster.leave()
        return
    count = _devices(job)
    if count > 1 and _too_small_to_split(job):
        count = 1
    if count == 1 and not isolated:
        _execute(job)
    else:
        _supervise(job, count)


def _devices(job: Job) -> int:
    trainer = job.config["trainer"]
    if trainer["num_nodes"] != 1:
        raise InputError("Start a job on several machines with torchrun or srun.")
    if trainer["devices"] in ("auto", -1):
        from pplightning.runs import hardware

        return hardware.device_count(trainer["accelerator"])
    require_count("trainer.devices", trainer["devices"])
    return trainer["devices"]


def _too_small_to_split(job: Job) -> bool:
    small = job.kind == "train" and (job.config["few_shot"] or job.config["data"].get("shots"))
    if small and ranks.rank() == 0:
        print("A few-shot fit is too small to split, so it uses one device.", file=sys.stderr)
    return bool(small)


def _execute(job: Job) -> None:
    with without_collecting():
        from pplightning.runs.session import execute

    execute(job)


def _supervise(job: Job, count: int) -> None:
    """Run the job in `count` new processes, and end them all as soon as one fails."""
    # A fork server imports the libraries once, for all ranks and for all jobs of a sweep.
    method = "forkserver" if "forkserver" in multiprocessing.get_all_start_methods() else "spawn"
    multiprocessing.set_start_method(method, force=True)
    if method == "forkserver":
        multiprocessing.set_forkserver_preload(_PRELOADED[job.kind])
    shared = _rendezvous(count) if count > 1 else {}
    inbox, outbox = multiprocessing.Pipe(duplex=False)
    running: dict[Any, BaseProcess] = {}
    try:
        for rank in range(count):
            own = {"RANK": str(rank), "LOCAL_RANK": str(rank)} if count > 1 else {}
            process = multiprocessing.Process(
                target=_work, args=(job, os.environ | shared | own, outbox), name=str(rank)
            )
            process.start()
            running[process.sentinel] = process
        while running:
            for ended in [running.pop(sentinel) for sentinel in wait(list(running))]:
                ended.join()
                if code := ended.exitcode:
                    how = f"was killed by signal {-code}" if code < 0 else f"exited with {code}"
                    if code == -9:
                        how += ", perhaps for lack of memory"
                    who = f"Rank {ended.name}" if count > 1 else "The job's process"
                    told = code == 1 and inbox.poll()
                    raise InputError(inbox.recv() if told else f"{who} {how}.")
    finally:
        for survivor in running.values():
            survivor.terminate()
        for survivor in running.values():
            survivor.join(_GRACE_SECONDS)
            survivor.kill()  # one that waits for a dead rank cannot hear the request


def _rendezvous(count: int) -> dict[str, str]:
    """The variables by which the processes find each other, as torchrun would set them."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    return {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
        "WORLD_SIZE": str(count),
        "LOCAL_WORLD_SIZE": str(count),
        "GROUP_RANK": "0",
    }


def _work(job: Job, environment: dict[str, str], outbox: Connection) -> None:
    """The body of a new process. An error is sent to the parent, which reports it."""
    os.environ.update(environment)
    stop_on_signals()
    threading.Thread(target=_follow_parent, daemon=True).start()
    try:
        cluster.join()
        if ranks.count() > 1:
            import torch

            torch.set_num_threads(max(1, torch.get_num_threads() // ranks.count()))
        _execute(job)
        cluster.leave()
    except Stopped:
        raise
    except Exception as error:
        if (message := message_for(error)) is None:
            message = "".join(traceback.format_exception(error)).strip()
        outbox.send(message[-8000:])
        sys.exit(1)


def _follow_parent() -> None:
    """Exit when the parent does, even if it is killed, or the run's folder would stay locked."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
