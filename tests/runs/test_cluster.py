import os

import pytest

from pplightning.runs import cluster


def test_a_command_given_twice_in_one_slurm_job_gets_two_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setattr(os, "isatty", lambda _: False)
    names = []
    for _ in range(3):
        names.append(cluster.run_id("seed=0"))
        (tmp_path / "outputs" / f"demo_{names[-1]}").mkdir(parents=True)
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    assert cluster.run_id("seed=0") == names[-1]
    assert cluster.run_id("seed=1") not in names


@pytest.mark.parametrize(("gpus", "place"), [(4, ("2", "4", "1")), (1, ("0", "1", "6"))])
def test_a_slurm_task_takes_a_gpu_that_it_can_see(monkeypatch, gpus, place):
    step = {"PROCID": 6, "LOCALID": 2, "NODEID": 1, "STEP_NUM_NODES": 2, "JOB_ID": 7}
    monkeypatch.setattr(os, "environ", {f"SLURM_{name}": str(n) for name, n in step.items()})
    found = cluster.slurm_as_torchrun(8, gpus)
    assert (found["RANK"], found["WORLD_SIZE"]) == ("6", "8")
    assert (found["LOCAL_RANK"], found["LOCAL_WORLD_SIZE"], found["GROUP_RANK"]) == place
