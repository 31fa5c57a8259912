import json
import subprocess
import sys

import pytest

from pplightning.runs import dashboard
from tests.commands import QUIET, SUPERVISED, TWO_STAGES, infer, metrics, resume, rows, train
from tests.offline_wandb import read_runs


@pytest.fixture(scope="module")
def tracked(trained):
    settings = ("logger=wandb", "logger.log_checkpoint=true", "trainer.log_every_n_steps=2")
    folder = trained(
        "tracked", *TWO_STAGES, *settings, "show=[{part:morph,source:9,target:6,steps:10}]"
    )
    (run,) = read_runs(folder)
    return folder, run


def test_a_run_logs_its_config_curves_figures_table_and_checkpoint(tracked):
    folder, run = tracked
    assert run.exit_code == 0 and run.config["latent_dim"] == 4
    for prefix, stage in (("", folder), ("vae/", folder / "vae")):
        local = [float(row["val/loss"]) for row in rows(stage / "history.csv")]
        assert run.values(f"{prefix}val/loss") == pytest.approx(local)
    assert run.values("test/accuracy") == [metrics(folder)["test/accuracy"]]
    for name, suffix in (("reconstructions", ".png"), ("confusion", ".png"), ("morph", ".gif")):
        (media,) = run.values(f"figures/{name}")
        assert media["path"].endswith(suffix) and (run.files / media["path"]).stat().st_size
    table = json.loads((run.files / run.values("predictions")[0]["path"]).read_text())
    assert table["columns"][-2:] == ["input", "explanation"] and len(table["data"]) == 16
    assert "model" in run.artifacts


def test_the_default_logger_leaves_wandb_alone(demo_run):
    assert not list(demo_run.rglob("wandb"))


def test_without_a_login_infer_logs_offline_and_says_how_to_sync(demo_run, tmp_path):
    arguments = (f"model={demo_run}", "task=explain", "logger=wandb")
    output = infer(tmp_path / "out", *arguments, env={"WANDB_MODE": None}).succeeds()
    (run,) = read_runs(tmp_path)
    assert "Not logged in" in output and f"wandb sync {run.files.parent}" in output
    assert "figures/explain" in run.keys and not run.artifacts


def test_a_stopped_run_is_marked_failed_and_resumes_under_its_id(tmp_path):
    faulty = ("plugins=[tests.faults]", "model.features.part=faulty_encoder", "logger=wandb")
    fault = {"FAULT": "SIGTERM", "FAULT_AT": "5"}
    folder = tmp_path / "run"
    assert train(folder, *SUPERVISED, *QUIET, *faulty, env=fault).wait() == 143
    resume(folder, "plugins=[tests.faults]").succeeds()
    first, second = read_runs(folder)
    assert (first.exit_code, second.exit_code) == (1, 0) and first.id == second.id


def test_the_dashboard_shows_only_what_runs_log(tracked):
    logged = tracked[1].keys
    logged |= {key.removeprefix("vae/") for key in logged}
    curves = [name for names in dashboard.CURVES.values() for name in names]
    shown = {*dashboard.SCORES, *dashboard.FIGURES, *curves, "predictions", "trainer/global_step"}
    assert shown <= logged
    request = dashboard.workspace("team", "project")._to_model().model_dump_json()
    assert all(f'"{name}"' in request for name in shown)


def test_the_dashboard_command_never_prompts():
    script = "from pplightning.runs.dashboard import main; main()"
    done = subprocess.run([sys.executable, "-c", script, "team"], capture_output=True, text=True)
    assert done.returncode == 1 and "wandb login" in done.stderr
