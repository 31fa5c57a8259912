import json
import subprocess
import sys

import pytest
import yaml
from wandb.sdk.launch.sweeps.utils import create_sweep_command_args
from wandb.sdk.lib.config_util import save_config_file_from_dict

from pplightning.report.content import Findings, Table
from pplightning.runs import dashboard
from pplightning.runs.job import Job
from pplightning.runs.tracking import WandbTracker
from tests.commands import (
    QUIET,
    ROOT,
    SUPERVISED,
    TWO_STAGES,
    Command,
    infer,
    metrics,
    resume,
    rows,
    train,
)
from tests.offline_wandb import read_runs


@pytest.fixture(scope="module")
def tracked(trained):
    settings = ("logger=wandb", "logger.log_checkpoint=true", "trainer.log_every_n_steps=2")
    settings += ("figures.format=pdf", "show=[{part:morph,source:9,target:6,steps:10}]")
    folder = trained("tracked", *TWO_STAGES, *settings)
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
    assert {path.suffix for path in (folder / "figures").iterdir()} == {".pdf", ".gif"}


def test_tables_are_logged_under_their_titles(tmp_path):
    tracker, table = WandbTracker("tests"), Table("What was read", ["class", "count"], [["a", "2"]])
    with tracker.tracking(Job("infer", {"objective": None}, tmp_path)):
        tracker.log(Findings(tables=[table]))
    (run,) = read_runs(tmp_path)
    logged = json.loads((run.files / run.values("tables/what_was_read")[0]["path"]).read_text())
    assert (logged["columns"], logged["data"]) == (table.header, table.rows)


def test_the_sweep_file_runs_as_an_agent_would_run_it(tmp_path):
    sweep = yaml.safe_load((ROOT / "examples/wandb_sweep.yaml").read_text())
    drawn = {name: {"value": span["min"]} for name, span in sweep["parameters"].items()}
    macros = {f"${{{k}}}": v for k, v in create_sweep_command_args({"args": drawn}).items()}
    assert sweep["command"][:3] == ["${env}", "${interpreter}", "${program}"]
    arguments = [word for given in sweep["command"][3:] for word in macros.get(given, [given])]
    save_config_file_from_dict(str(tmp_path / "drawn.yaml"), drawn)
    agent = {"WANDB_SWEEP_ID": "search", "WANDB_RUN_ID": "chosen", "WANDB_PROJECT": "digits"}
    agent["WANDB_SWEEP_PARAM_PATH"] = str(tmp_path / "drawn.yaml")
    folder, kind = tmp_path / "run", sweep["program"].removesuffix(".py")
    quick = (*TWO_STAGES, *QUIET, f"hydra.run.dir={folder}")
    Command(kind, *quick, *arguments, cwd=tmp_path, env=agent).succeeds()
    (run,) = read_runs(folder)
    assert (run.id, run.project, run.sweep) == ("chosen", "digits", "search")
    assert run.config["model"]["optimizer"]["rate"] == drawn["model.optimizer.rate"]["value"]
    assert sweep["metric"]["goal"] == "minimize"
    assert run.values(sweep["metric"]["name"]) == [1 - metrics(folder)["val/accuracy"]]

    resume(folder, "trainer.max_epochs=3").succeeds()  # later, with no agent
    assert [(r.id, r.project) for r in read_runs(folder)] == [("chosen", "digits")] * 2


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
