"""Several processes, on gloo and on loopback."""

import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest
import torch

from tests.commands import (
    QUIET,
    ROOT,
    SUPERVISED,
    TWO_STAGES,
    Command,
    assert_same_weights,
    checkpoint,
    infer,
    metrics,
    resume,
    rows,
    train,
)
from tests.offline_wandb import read_runs

TWO = ("trainer=ddp", "trainer.devices=2", "trainer.accelerator=cpu")
PLUGIN = "plugins=[tests.faults]"
FAULTY = (PLUGIN, "model.features.part=faulty_encoder")
# One step with no noise in it, on a batch and a validation split that two ranks cannot halve.
ONE_STEP = (*SUPERVISED, *QUIET, *FAULTY, "model.head.dropout=0", "trainer.accelerator=cpu")
ONE_STEP += ("trainer.max_epochs=1", "trainer.limit_train_batches=1", "data.batch_size=15")
ONE_STEP += ("data.val_size=31", "trainer.limit_val_batches=null", "model.optimizer.rate=0")
RECORD_NOISE = {"FAULT": "record_noise", "FAULT_AT": "1"}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def assert_like_one_process(place, single):
    (run,) = {path.parent for path in place.rglob("run.json")}
    assert [path.name for path in run.parent.iterdir() if path.is_dir()] == [run.name]
    assert json.loads((run / "run.json").read_text())["hardware"]["processes"] == 2
    # After one step, Adam's running mean is a tenth of the gradient.
    ours, theirs = (
        [state["exp_avg"] for state in checkpoint(folder)["optimizer_states"][0]["state"].values()]
        for folder in (run, single)
    )
    assert all(gradient.any() for gradient in theirs)
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-8)
    assert metrics(run) == pytest.approx(metrics(single), rel=1e-5)
    assert (place / "noise-0.txt").read_text() != (place / "noise-1.txt").read_text()
    assert [logged.exit_code for logged in read_runs(place)] == [0]


@pytest.fixture
def single(trained):
    return trained("one_step", *ONE_STEP)


@pytest.fixture
def place(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


def test_two_processes_in_a_sweep(place, single):
    arguments = "-m", *ONE_STEP, *TWO, "logger=wandb"
    Command("train", *arguments, cwd=place, env=RECORD_NOISE, own_server=True).succeeds()
    assert len(list((place / "outputs").iterdir())) == 1
    assert_like_one_process(place, single)


def torchrun_nodes(place, arguments, env):
    launch = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=1"]
    launch += ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    nodes = [
        subprocess.Popen(
            [*launch, f"--node-rank={node}", ROOT / "train.py", *arguments],
            cwd=place,
            env=os.environ | env,
        )
        for node in range(2)
    ]
    try:
        return [node.wait(200) for node in nodes]
    finally:
        for node in nodes:
            node.terminate()


def test_two_torchrun_nodes(place, single):
    assert torchrun_nodes(place, (*ONE_STEP, "logger=wandb"), RECORD_NOISE) == [0, 0]
    assert_like_one_process(place, single)


def test_a_dead_torchrun_node_ends_the_other(place):
    assert all(torchrun_nodes(place, ONE_STEP, {"FAULT": "kill_rank_1", "FAULT_AT": "1"}))


def test_two_tasks_in_slurms_environment(place, single):
    step = {"SLURM_JOB_ID": "5", "SLURM_NODELIST": "127.0.0.1", "MASTER_PORT": str(free_port())}
    step |= {"SLURM_STEP_NUM_TASKS": "2", "SLURM_STEP_NUM_NODES": "2", "SLURM_LOCALID": "0"}
    tasks = [
        Command("train", *ONE_STEP, "logger=wandb", cwd=place,
                env=step | RECORD_NOISE | {"SLURM_PROCID": task, "SLURM_NODEID": task})
        for task in "01"
    ]  # fmt: skip
    for task in tasks:
        task.succeeds()
    assert_like_one_process(place, single)


def test_two_stages_on_two_processes_resume_exactly_after_a_rank_dies(tmp_path):
    settings = (*TWO_STAGES, *QUIET, *TWO, PLUGIN, "pretrain.model.encoder.part=faulty_encoder")
    train(unbroken := tmp_path / "unbroken", *settings).succeeds()
    train(run := tmp_path / "run", *settings, env={"FAULT": "kill_rank_1", "FAULT_AT": "5"}).fails(
        "Rank 1 was killed by signal 9"
    )
    resume(run, PLUGIN).succeeds()
    assert_same_weights(run, unbroken)


def test_infer_shards_and_writes_one_file_in_order(demo_run, tmp_path, digits):
    np.savez(tmp_path / "odd.npz", x=digits[0][:37], y=digits[1][:37])
    tables = []
    for name, devices in (("one", ()), ("two", TWO)):
        infer(tmp_path / name, f"model={demo_run}", "input=odd.npz", *QUIET, *devices).succeeds()
        tables.append([list(row.values()) for row in rows(tmp_path / name / "predictions.csv")])
    np.testing.assert_allclose(*np.array(tables, float), rtol=1e-4, atol=1e-5)
    assert metrics(tmp_path / "two") == pytest.approx(metrics(tmp_path / "one"), rel=1e-4)


def test_a_few_shot_fit_says_that_it_uses_one_device(tmp_path):
    output = train(tmp_path / "run", *SUPERVISED, *QUIET, *TWO, "data.shots=2").succeeds()
    assert "uses one device" in output
    assert json.loads((tmp_path / "run/run.json").read_text())["hardware"]["processes"] == 1
