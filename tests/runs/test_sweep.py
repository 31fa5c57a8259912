import statistics
import subprocess
import sys

import pytest
from hydra import compose, initialize_config_dir

from pplightning.runs.cli import CONF
from pplightning.runs.sweep import commands, job_name
from tests.commands import QUIET, ROOT, SUPERVISED, Command, metrics, rows
from tests.offline_wandb import read_runs

FAULTY = ("plugins=[tests.faults]", "model.features.part=faulty_encoder")


def sweep(folder, *arguments, **options):
    arguments = ("-m", *SUPERVISED, *QUIET, *arguments, f"hydra.sweep.dir={folder}")
    return Command("train", *arguments, cwd=folder.parent, **options)


def test_failures_stop_nothing_and_a_second_go_does_only_them(tmp_path):
    folder, grid = tmp_path / "sweep", (*FAULTY, "latent_dim=0,2,8", "seed=0,1")
    first = sweep(folder, *grid, env={"FAULT": "kill_if_narrow", "FAULT_AT": "5"})
    output = first.fails("latent_dim must be", "killed by signal 9")
    assert output.index("FAILED") < output.index("done in")
    summary = rows(folder / "summary.csv")
    assert [row["status"] for row in summary] == ["failed"] * 4 + ["finished"] * 2
    scores = [100 * metrics(folder / row["folder"])["test/accuracy"] for row in summary[4:]]
    assert [100 * float(row["test/accuracy"]) for row in summary[4:]] == scores
    assert f"{statistics.mean(scores):.2f} ± {statistics.stdev(scores):.2f}" in output
    assert (folder / "summary.png").stat().st_size

    output = sweep(folder, *grid).fails("latent_dim must be")
    assert output.count("Already finished") == 2 and output.count("done in") == 2
    assert "epoch 1/2" not in output and output.count("epoch 2/2  train") == 2
    assert [row["status"] for row in rows(folder / "summary.csv")].count("finished") == 4


@pytest.mark.parametrize(
    "launcher",
    [("hydra/launcher=joblib", "hydra.launcher.n_jobs=2"), ("hydra/launcher=submitit_local",)],
    ids=["joblib", "submitit"],
)
def test_launchers_give_the_same_results_and_one_wandb_run_a_job(
    tmp_path, supervised_run, launcher
):
    (place := tmp_path / "work").mkdir()
    arguments = ("-m", *SUPERVISED, *QUIET, "seed=0,1", "logger=wandb", *launcher)
    subprocess.run(
        [sys.executable, ROOT / "train.py", *arguments], cwd=place, check=True, timeout=100
    )
    (folder,) = (place / "outputs").iterdir()
    summary = rows(folder / "summary.csv")
    assert metrics(folder / summary[0]["folder"]) == metrics(supervised_run)
    runs = read_runs(folder)
    assert sorted(run.config["seed"] for run in runs) == [0, 1]
    assert {run.group for run in runs} == {folder.name} and runs[0].id != runs[1].id


def test_a_named_sweep_runs_its_grids_into_one_summary(tmp_path):
    (tmp_path / "mine.yaml").write_text(
        "- experiment=nearest_mnist,nearest_mnist model.distance=euclidean data.classes=null\n"
        "  data.shots=1,2 seed=0,1\n"
        "- experiment=experts_mnist data.shots=1"
    )
    (place := tmp_path / "work").mkdir()
    settings = ("data=mnist_sample", "data.val_size=20", "score=[val]", "seed=3", "report=false")
    Command("train", "sweep=../mine.yaml", *settings, cwd=place).succeeds()
    (folder,) = (place / "outputs").iterdir()
    found = [(r["experiment"], r["data.shots"], r["seed"]) for r in rows(folder / "summary.csv")]
    assert sorted(found) == [("experts_mnist", "1", "3")] + [
        ("nearest_mnist", k, "3") for k in "12"
    ]
    Command("train", "sweep=nonsense", cwd=place).fails("egem_table")


@pytest.mark.parametrize("path", sorted((CONF / "sweep").iterdir()), ids=lambda p: p.stem)
def test_the_shipped_sweeps_compose(path):
    with initialize_config_dir(str(CONF), version_base="1.3"):
        for _, *grid in commands([f"sweep={path.stem}"], path.parent):
            for end in (0, -1):
                chosen = [f"{k}={v.split(',')[end]}" for k, v in (o.split("=") for o in grid)]
                assert compose("train", chosen).model.part


def test_a_jobs_folder_follows_its_settings():
    assert job_name(["seed=1", "data.shots=4"]) == job_name(["data.shots=4", "seed=1"])
    assert job_name(["data.train=a/x"]) != job_name(["data.train=b/x"])
    assert not set(job_name(["name=../../a b", "x=[1,2]"])) & set("/=[, ")
