import json
import re
import subprocess
import sys

import pytest
import yaml
from hydra import compose, initialize_config_dir
from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf, open_dict

from pplightning.data.vision import MNISTSample
from pplightning.methods import training  # noqa: F401  (registers the models)
from pplightning.runs.cli import CONF
from pplightning.training.module import build_model
from tests.commands import QUIET, ROOT, SUPERVISED, Command, infer, metrics, rows, train


@pytest.mark.parametrize("path", sorted((CONF / "experiment").iterdir()), ids=lambda p: p.stem)
def test_every_experiment_composes_and_builds_its_model(path):
    with initialize_config_dir(str(CONF), version_base="1.3"):
        needed = ["data.train=x"] if "_" not in path.stem and path.stem != "demo" else []
        cfg = compose("train", [f"experiment={path.stem}", *needed], return_hydra_config=True)
        HydraConfig.instance().set_config(cfg)
        with open_dict(cfg := cfg.copy()):
            del cfg["hydra"]
        config = OmegaConf.to_container(cfg, resolve=True, throw_on_missing=True)
    assert config["name"] == path.stem
    assert config["few_shot"] or config["model"]["part"] != "few_shot"
    sequences = re.match("egem|lstm|nearest", path.stem) is not None
    data, extras = MNISTSample(rows=sequences, shots=2), {}
    if "pretrain" in config:
        extras["source"] = build_model(config["pretrain"]["model"], data).predictor
    assert build_model(config["model"], data, **extras).predictor.spec


def test_the_demo_leaves_a_whole_run(demo_run):
    assert metrics(demo_run)["test/accuracy"] > 0.85
    assert {"val/reconstruction", "val/kl"} <= set(metrics(demo_run / "vae"))
    assert {path.name for path in (demo_run / "checkpoints").iterdir()} == {
        "best.ckpt",
        "last.ckpt",
    }
    figures = {path.name for path in (demo_run / "figures").iterdir()}
    assert {"reconstructions.png", "curves.png", "confusion.png", "morph_strip.png"} <= figures
    assert {"morph_traces.png", "morph.gif", "second_look.png"} <= figures
    links = re.findall(r'(?:src|href)="([^#].{4})', (demo_run / "report.html").read_text())
    assert len(links) > 8 and set(links) == {"data:"}
    assert [row["epoch"] for row in rows(demo_run / "history.csv")] == ["1", "2", "3", "4"]

    config = yaml.safe_load((demo_run / "config.yaml").read_text())
    assert config["pretrain"]["model"]["latent_dim"] == config["latent_dim"]
    record = json.loads((demo_run / "run.json").read_text())
    assert {"torch", "lightning"} <= set(record["versions"]) and record["hardware"]["processor"]
    assert "git_commit" in record and "trainer.max_epochs=4" in record["command"]


def test_the_summary_suggests_a_command_that_works(tmp_path):
    (place := tmp_path / "work").mkdir()
    vae = ("experiment=vae_mnist", "data=mnist_sample", "trainer.max_epochs=1", *QUIET)
    output = Command("train", *vae, "trainer.limit_train_batches=1", cwd=place).succeeds()
    (run,) = (place / "outputs").iterdir()
    suggested = re.search(r"To classify +python train.py (.*)", output)[1].split()
    assert suggested == ["experiment=latent_mnist", f"vae=outputs/{run.name}"]
    quick = ("data=mnist_sample", "trainer.max_epochs=1", "score=[]", *QUIET)
    Command("train", *suggested, *quick, cwd=place).succeeds()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["experiment=nonsense"], "nonsense"),
        (["trainer.max_epoch=3"], "Did you mean trainer.max_epochs?"),
        (["sede=1"], "Did you mean seed"),
        (["units=3"], "another command, experiment or task"),
        (["latent_mnist"], "key=value"),
        (["--experiment", "demo"], "key=value"),
        (["pretrain.batch_size=0"], "pretrain.batch_size"),
        (["experiment=supervised_mnist", "data=mnist_sample", "model.head.dropout=2"], "dropout"),
        (["vae=nowhere"], "no run or checkpoint at"),
        (["resume=nowhere"], "not a training run"),
        (["latent_dim=0"], "latent_dim"),
        (["seed=abc"], "seed"),
        (["seed=12345678901234567890123"], "seed must be from 0 to"),
        (["variance=abc"], "likelihood.variance must be a number, not 'abc'"),
        (["variance=nan"], "variance cannot be nan"),
        (["report=no"], "report must be true or false"),
        (["score=[train]"], "score[0] must be val or test"),
        (["figures.format=jpg"], "png, pdf or svg"),
        (["objective=test/accuracy"], "not a validation metric"),
        (["+max_epochs=3"], "no effect"),
        (["+data.shot=3"], "Did you mean shots?"),
        (["+show.0.stepz=3"], "show.0.stepz is an unknown setting"),
        (["data.flip=no"], "data.flip must be"),
        (["model.head.hidden=abc"], "model.head.hidden must be a list"),
        (["data=5"], "takes a name"),
        (["trainer.enable_progress_bar=no"], "true or false"),
        (["experiment=experts", "data.train=null"], "data.train must be"),
        (["experiment=experts", "data.train=nope (1).csv"], "nope (1).csv"),
        (["data.batch_size=-1"], "batch_size"),
        (["trainer.precision=7"], "Precision"),
        (["trainer.accelerator=tpu"], "not available"),
        (["plugins=[nonsense]"], "plugin 'nonsense'"),
        (["+pretrain.model.optimizer.speed=1"], "speed"),
        (["pretrain.model.optimizer.rate=fast"], "rate"),
        (["pretrain.model.optimizer.rate=1e9"], "loss is not finite"),
    ],
)
def test_a_mistake_in_training_is_named_and_leaves_nothing(tmp_path, arguments, cause):
    train(tmp_path / "run", *arguments).fails(cause)
    assert not list(tmp_path.iterdir())


def test_a_folder_that_cannot_be_made_is_named(tmp_path):
    (taken := tmp_path / "file").write_text("mine")
    train(taken).fails(str(taken), "hydra.run.dir=")
    assert taken.read_text() == "mine"


def test_a_checkpoint_of_the_wrong_kind_is_named(demo_run, supervised_run, tmp_path):
    run = tmp_path / "run"
    train(run, f"vae={supervised_run}").fails("needs a VAE or a run with one")
    infer(run, f"model={demo_run / 'vae'}").fails("VAE alone")
    infer(run, f"model={supervised_run}", "task=morph", "source=1", "target=2").fails("latent_*")
    infer(run, f"model={supervised_run}", "inference=thesis").fails("generative")
    infer(run, f"model={demo_run}", "inference=egem_warp").fails("does not suit")
    infer(run, f"model={demo_run}", "inference=sparse_code").fails("no generator 'sparse_code'")
    infer(run).fails("needs model=")
    infer(run, f"model={demo_run}", "input=nowhere").fails("no file or folder")


def test_a_run_is_never_overwritten(supervised_run):
    def snapshot():
        return {p: p.read_bytes() for p in supervised_run.rglob("[!.]*") if p.is_file()}

    before = snapshot()
    train(supervised_run, *SUPERVISED, "seed=1").fails("already holds a run")
    infer(supervised_run, f"model={supervised_run}").fails("already holds a run")
    assert snapshot() == before


def test_runs_started_together_get_folders_of_their_own(tmp_path):
    (place := tmp_path / "work").mkdir()
    for command in [Command("train", *SUPERVISED, *QUIET, cwd=place) for _ in range(2)]:
        command.succeeds()
    first, second = (place / "outputs").iterdir()
    assert metrics(first) == metrics(second)  # seed 0 is a seed like any other


@pytest.mark.parametrize("script", ["train.py", "infer.py"])
def test_help_imports_nothing_heavy(script):
    command = [sys.executable, "-X", "importtime", ROOT / script, "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "trainer: cpu, ddp, default" in done.stdout
    assert not re.search(r"\| +(torch|numpy|lightning)$", done.stderr, re.MULTILINE)
