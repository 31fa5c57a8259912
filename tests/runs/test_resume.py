import os
import random
import signal
import time

import pytest

import pplightning
from pplightning.runs.resuming import data_checksum
from tests import signals
from tests.commands import (
    QUIET,
    SUPERVISED,
    TWO_STAGES,
    Command,
    assert_same_weights,
    checkpoint,
    metrics,
    resume,
    rows,
    train,
)

PLUGIN = "plugins=[tests.faults]"
FAULTY = (*SUPERVISED, *QUIET, PLUGIN, "model.features.part=faulty_encoder", "trainer.max_epochs=4")
FAULTY += ("+model.optimizer.muon=0.02",)


def snapshot(run):
    return {path: path.read_bytes() for path in run.rglob("[!.]*") if path.is_file()}


@pytest.mark.parametrize(
    ("fault", "code"), [("SIGINT", 130), ("SIGTERM", 143), ("SIGKILL", -9), ("full_disk", 1)]
)
def test_a_stopped_run_resumes_to_the_same_weights(trained, tmp_path, fault, code):
    unbroken, run = trained("faulty", *FAULTY), tmp_path / "run"
    stopped = train(run, *FAULTY, env={"FAULT": fault, "FAULT_AT": "8"})
    assert stopped.wait() == code
    assert "Traceback" not in stopped.output
    assert fault == "SIGKILL" or "resume=run" in stopped.output
    assert checkpoint(run)["global_step"] == 6

    resume(moved := run.rename(tmp_path / "moved"), PLUGIN).succeeds()
    assert_same_weights(moved, unbroken)
    assert metrics(moved) == metrics(unbroken)
    assert rows(moved / "history.csv") == rows(unbroken / "history.csv")


def test_two_stages_survive_kills_at_random_times(tmp_path):
    settings = (*TWO_STAGES, *QUIET, "data.val_size=5900", "score=[]")
    settings += ("pretrain.max_epochs=20", "trainer.max_epochs=60", "trainer.limit_train_batches=2")
    train(unbroken := tmp_path / "unbroken", *settings).succeeds()

    run, chance, stages = tmp_path / "run", random.Random(0), []

    def written():
        return [path.stat().st_mtime_ns for path in run.rglob("last.ckpt")]

    for _ in range(10):
        before = written()
        command = resume(run) if stages else train(run, *settings)
        # Timed from a checkpoint, so that the kills land in training and not in starting up.
        command.until(lambda before=before: written() != before)
        time.sleep(chance.uniform(0, 0.04))
        os.kill(command.process.pid, signal.SIGKILL)
        assert command.wait() == -9
        for path in run.rglob("*.ckpt"):
            pplightning.load(path)
        stages.append(len(written()))
        if len(stages) == 5 and stages[-1] == 1:  # spend the other kills on the second stage
            command = resume(run).until(lambda: len(written()) == 2)
            os.kill(command.process.pid, signal.SIGKILL)
            command.wait()
    resume(run).succeeds()
    assert set(stages) == {1, 2}
    assert_same_weights(run / "vae", unbroken / "vae")
    assert_same_weights(run, unbroken)
    assert not list(run.rglob("*.partial"))


def test_last_moves_on_when_best_does_not(tmp_path):
    train(run := tmp_path / "run", *SUPERVISED, *QUIET, "model.optimizer.rate=0").succeeds()
    assert (checkpoint(run, "best")["epoch"], checkpoint(run)["epoch"]) == (0, 1)


def test_resume_can_add_epochs_but_not_change_the_model(tmp_path, digits):
    train(run := tmp_path / "run", *SUPERVISED, *QUIET).succeeds()
    resume(run, "latent_dim=3").fails("latent_dim cannot change")
    before = snapshot(run)
    assert "Already finished" in resume(run).succeeds()
    resume(run, "trainer.max_epochs=3", "trainer.precision=7").fails("Precision")
    assert snapshot(run) == before
    resume(run, "trainer.max_epochs=3").succeeds()
    assert len(rows(run / "history.csv")) == 3
    assert pplightning.load(run).predict(digits[0][:2]).shape == (2,)
    assert not list((tmp_path / "outputs").iterdir())


def test_a_run_is_not_resumed_on_changed_data(tmp_path):
    (data := tmp_path / "mine.csv").write_text(
        original := signals.long_csv(*signals.gestures(2, 0))
    )
    train(run := tmp_path / "run", "experiment=experts", "data.train=mine.csv", *QUIET).succeeds()
    before = snapshot(run)
    data.write_text(signals.long_csv(*signals.gestures(2, 1)))
    assert "Already finished" in resume(run, "trainer.max_epochs=20").succeeds()
    assert snapshot(run) == before

    (run / "metrics.json").unlink()  # as if it had been stopped just before its end
    resume(run).fails("have changed")
    data.write_text(original)
    resume(run).succeeds()
    assert (run / "metrics.json").exists()


def test_the_checksum_follows_the_examples_and_nothing_else(tmp_path):
    def checksum():
        return data_checksum({"data": {"train": [str(tmp_path)]}})

    (tmp_path / "a").mkdir()
    (example := tmp_path / "a/1.csv").write_text("1")
    first = checksum()
    (tmp_path / ".DS_Store").touch()
    (tmp_path / "a/loop").symlink_to(tmp_path)
    (tmp_path / "run").mkdir()
    (tmp_path / "run/run.json").touch()
    assert checksum() == first
    example.write_text("2")
    second = checksum()
    (tmp_path / "a").rename(tmp_path / "b")
    assert len({first, second, checksum()}) == 3


def test_resume_imports_no_plugin_that_the_folder_names(trained):
    resume(trained("faulty", *FAULTY), "trainer.max_epochs=5").fails("plugins=[module]")


def test_a_running_folder_cannot_be_resumed(tmp_path):
    first = train(run := tmp_path / "run", *SUPERVISED, *QUIET, "trainer.max_epochs=100000")
    first.until((run / "history.csv").exists)
    resume(run).fails("Another process")
    first.process.terminate()
    assert first.wait() == 143


def test_a_requeued_slurm_job_carries_on_in_its_folder(trained, tmp_path):
    (place := tmp_path / "work").mkdir()
    job = {"SLURM_JOB_ID": "77", "FAULT": "SIGTERM"}
    assert Command("train", *FAULTY, cwd=place, env=job | {"FAULT_AT": "8"}).wait() == 143
    again = Command("train", *FAULTY, cwd=place, env=job | {"SLURM_RESTART_COUNT": "1"})
    assert "epoch 1/4" not in again.succeeds()
    (run,) = (place / "outputs").iterdir()
    assert_same_weights(run, trained("faulty", *FAULTY))
    train(run, *FAULTY, "seed=1", env={"SLURM_RESTART_COUNT": "1"}).fails("another seed")
