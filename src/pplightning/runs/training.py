"""What train.py does: fit each stage, then score and show the stored model."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from pplightning import ranks, tasks
from pplightning.data.catalog import open_data
from pplightning.data.module import Data
from pplightning.errors import InputError, require_count
from pplightning.methods import training
from pplightning.methods.thesis.vae import LatentReadout
from pplightning.models import storage
from pplightning.models.classifier import Classifier, GenerativeClassifier, Stored
from pplightning.registry import Spec, build
from pplightning.report import charts
from pplightning.report.content import Findings, Picture
from pplightning.runs.fitting import fit
from pplightning.runs.folder import argument
from pplightning.runs.published import published
from pplightning.runs.session import Outcome, Session
from pplightning.tasks import gallery
from pplightning.tasks.base import Context, Task
from pplightning.tasks.classify import Classify
from pplightning.training.module import DirectModel, TrainedModel, build_model

__all__ = ["tasks", "train", "training"]


def train(session: Session) -> Outcome:
    job, config = session.job, session.job.config
    data = open_data(config["data"], config["seed"])
    data.prepare_data()  # on every rank: a collective would time out during a slow download

    if not config.get("extend"):
        _ = data.train, data.test  # a file that cannot be read is refused before any training
    extras: dict[str, Stored] = {}
    background = Findings()
    if source := config.get(job.source_key or ""):
        extras["source"] = storage.restore(storage.read(source))
    elif config.get("pretrain"):
        extras["source"], background = _pretrain(session, data)
    model, findings = _stage(session, data, job.folder, config["model"], config["trainer"], extras)

    results = Findings()
    if isinstance(model, Classifier):
        results = _evaluate(session, model, data)
    scored = dict(results.metrics)  # by full inference, unlike the fit's own validation
    results.add(findings)
    results.metrics |= scored
    results.pictures += background.pictures
    if ranks.rank() == 0:
        session.tracker.keep(storage.locate(job.folder))
    return Outcome(
        config["name"], results, published(config), _next_command(session, model, bool(data.test))
    )


def _pretrain(session: Session, data: Data) -> tuple[Stored, Findings]:
    """Train the first stage into a sub-folder, which is a run of its own."""
    config, first = session.job.config, session.job.config["pretrain"]
    name = session.job.source_key or "features"
    folder = session.job.folder / name
    settings = config["trainer"] | {"max_epochs": first["max_epochs"]}
    require_count("pretrain.max_epochs", first["max_epochs"])
    usual = data.batch_size, data.shift
    data.batch_size, data.shift = first["batch_size"], first.get("shift", data.shift)
    require_count("pretrain.batch_size", data.batch_size)
    require_count("pretrain.shift", data.shift, least=0)
    model, findings = _stage(session, data, folder, first["model"], settings, {}, name)
    data.batch_size, data.shift = usual
    if ranks.rank() == 0:
        session.publish(folder, f"{config['name']}: the first stage", findings, {})
    curves = [
        replace(picture, name=f"{name}_curves", title="Training without labels")
        for picture in findings.pictures
        if picture.name == "curves"
    ]
    return model, Findings(pictures=curves)


def _stage(
    session: Session,
    data: Data,
    folder: Path,
    spec: Spec,
    settings: Spec,
    extras: dict[str, Any],
    stage: str = "",
) -> tuple[Stored, Findings]:
    """Fit one model, and return it as it loads from its best checkpoint."""
    config = session.job.config
    torch.manual_seed(config["seed"])
    module = build_model(spec, data, **extras)
    origin = {"name": config["name"], "data": config["data"], "seed": config["seed"]}
    findings, history = module.findings, []
    if isinstance(module, TrainedModel):
        module.origin = origin
        recorder = fit(session, module, module.for_run(data), folder, settings, stage)
        history = recorder.history
        findings.metrics |= {name: v for name, v in recorder.best.items() if "/" in name}
    elif isinstance(module, DirectModel) and ranks.rank() == 0:
        for name in ("best.ckpt", "last.ckpt"):
            storage.save(module.predictor, folder / "checkpoints" / name, origin)
    ranks.from_first(None)
    model = storage.restore(storage.read(folder)).to(session.device)
    if config["report"] and ranks.rank() == 0:
        if history:
            caption = "Means over each epoch."
            findings.pictures.append(
                Picture("curves", "Training", caption, [charts.curves(history)])
            )
        findings.pictures[:0] = gallery.portraits(model, data.val or data.train)
    return model, findings


def _evaluate(session: Session, model: Classifier, data: Data) -> Findings:
    config, findings = session.job.config, Findings()
    context = Context(
        model, session.job.folder, lambda: data, figures=config["report"], name=config["name"]
    )
    for split in config["score"]:
        if split not in ("val", "test"):
            raise InputError(f"score lists val and test, not {split!r}.")
        if getattr(data, split):
            drawn = config["report"] and split == config["score"][-1]
            findings.add(
                Classify(config["compare"]).run(replace(context, split=split, figures=drawn))
            )
    if config["report"] and ranks.rank() == 0 and "test" in config["score"] and data.test:
        for spec in config["show"]:
            findings.add(build(spec, Task).run(context))
    return findings


def _next_command(session: Session, model: Stored, has_test: bool) -> str:
    job = session.job
    if not isinstance(model, Classifier):
        experiment = job.config["name"].replace("vae_", "latent_")
        return f"{job.program} experiment={experiment} {argument('vae', job.folder)}"
    command = f"{job.sibling('infer')} {argument('model', job.folder)}"
    if isinstance(model, LatentReadout):
        ends = f"source={model.classes[0]}", f"target={model.classes[-1]}"
        return f"{command} task=morph {shlex.join(ends)}"
    if isinstance(model, GenerativeClassifier):
        return f"{command} task=explain" + ("" if has_test else " input=PATH")
    return f"{command} input=PATH"
