"""Hydra's Optuna sweeper, and the objective that it is given."""

import pytest
import yaml

from pplightning import InputError
from pplightning.runs import objective
from pplightning.runs.job import Job
from tests.commands import QUIET, SUPERVISED, Command, metrics, rows

FEW_SHOT = ("experiment=nearest_mnist", "data=mnist_sample", "score=[]", "report=false")


def search(folder, trials, *arguments):
    sweeper = ("hydra/sweeper=optuna", f"hydra.sweeper.n_trials={trials}")
    sweeper += ("hydra.sweeper.sampler.seed=0", "hydra.sweeper.sampler.n_startup_trials=2")
    return Command(
        "train", "-m", *sweeper, *arguments, f"hydra.sweep.dir={folder}", cwd=folder.parent
    )


def best(folder):
    return yaml.safe_load((folder / "optimization_results.yaml").read_text())


def test_a_search_finds_its_lowest_loss(tmp_path):
    space = ("latent_dim=range(4,64)", "objective=val/loss", "score=[]")
    fixed = [given for given in (*SUPERVISED, *QUIET) if not given.startswith("latent_dim")]
    search(folder := tmp_path / "search", 3, *fixed, *space).succeeds()
    losses = {
        int(row["latent_dim"]): metrics(folder / row["folder"])["val/loss"]
        for row in rows(folder / "summary.csv")
    }
    assert len(set(losses.values())) > 1
    assert best(folder)["best_value"] == min(losses.values())
    assert best(folder)["best_params"] == {"latent_dim": min(losses, key=losses.get)}


def test_the_most_accurate_wins_past_failed_and_repeated_trials(tmp_path):
    space = ("data.shots=0,1,8", "data.val_size=100", "objective=val/accuracy")
    output = search(folder := tmp_path / "search", 8, *FEW_SHOT, *space).fails("data.shots must")
    assert "Already finished" in output
    failed, one, eight = rows(folder / "summary.csv")
    accuracy = metrics(folder / eight["folder"])["val/accuracy"]
    assert failed["status"] == "failed" and float(one["val/accuracy"]) < accuracy
    assert int(best(folder)["best_params"]["data.shots"]) == 8
    assert best(folder)["best_value"] == float(eight["objective"]) == accuracy


def test_only_a_run_that_is_asked_for_an_objective_must_have_one(tmp_path):
    (tmp_path / "metrics.json").write_text('{"test/accuracy": 1, "train/loss": 2}')
    assert objective.of_job(Job("train", {"objective": None}, tmp_path)) is None
    for name, way in ((None, "minimize"), ("val/los", None)):
        with pytest.raises(InputError, match=r"one of train/loss\. .*data\.val_size"):
            objective.of_job(Job("train", {"objective": name}, tmp_path, search=way))


def test_the_default_is_never_a_test_metric():
    found = {"test/accuracy": 0.5, "train/loss": 9.0}
    assert objective.value(None, found) is None
    assert objective.value(None, found := found | {"val/loss": 3.0}) == 3
    assert objective.value(None, found := found | {"train/held_out_accuracy": 0.75}) == 0.25
    assert objective.value(None, found | {"val/accuracy": 0.875}) == 0.125
