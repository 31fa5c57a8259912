"""What train.py does: fit each stage, then score and show the stored model."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pplightning import ranks, tasks
from pplightning.data.catalog import open_data
from pplightning.data.module import Data
from pplightning.data.split import Split
from pplightning.errors import InputError, require_count
from pplightning.methods import training
from pplightning.models import storage
from pplightning.models.abilities import ChangesItsMind, Draws
from pplightning.models.calibration import Calibration
from pplightning.models.classifier import Classifier
from pplightning.models.generative import GenerativeClassifier
from pplightning.models.stored import Stored
from pplightning.registry import Spec, build
from pplightning.report import charts
from pplightning.report.content import Findings, Picture
from pplightning.runs.fitting import fit
from pplightning.runs.folder import argument, shell_words
from pplightning.runs.job import Job
from pplightning.runs.published import published
from pplightning.runs.session import Outcome, Session
from pplightning.tasks.base import Context, Task
from pplightning.tasks.classify import Classify
from pplightning.training.module import TrainedModel, build_model

__all__ = ["tasks", "train", "training"]

_CALIBRATING = 1000  # validation samples, at most


def train(session: Session) -> Outcome:
    job, config = session.job, session.job.config
    data = open_data(config["data"], config["seed"])
    # Every rank does this. Waiting for rank 0 would time out during a slow download.
    data.prepare_data()

    if not config.get("extend"):
        session.say(_what_was_read(data))  # so a misread shows before any training
    extras: dict[str, Stored] = {}
    background = Findings()
    if source := config.get(job.source_key or ""):
        extras["source"] = storage.restore(storage.read(source))
    elif config.get("pretrain"):
        extras["source"], background = _pretrain(session, data)
    model, findings = _stage(session, data, job.folder, config["model"], config["trainer"], extras)

    results = _evaluate(session, model, data)
    # These scores come from full inference, so they replace the fit's own of the same names.
    scored = dict(results.metrics)
    results.add(findings)
    results.metrics |= scored
    results.pictures += background.pictures
    results.notes[:0] = _what_was_read(data)
    if ranks.rank() == 0:
        session.tracker.keep(storage.locate(job.folder))
    commands = _next_commands(job, model, bool(data.test))
    return Outcome(config["name"], results, published(config), commands)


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
        # A few-shot fit may take nothing from other labelled data.
        if isinstance(module.predictor, Classifier) and data.shots is None and ranks.rank() == 0:
            best = storage.as_classifier(storage.restore(storage.read(folder)), folder)
            _calibrate(best.to(session.device), data.val, folder, origin)
    elif ranks.rank() == 0:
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
        shown = data.val or data.train
        findings.pictures[:0] = model.portraits(shown.x, shown.targets(data.classes))
    return model, findings


def _calibrate(model: Classifier, held: Split, folder: Path, origin: Spec) -> None:
    """Fit the best epoch's confidence on validation samples, and store it with that epoch."""
    known = np.flatnonzero((targets := held.targets(model.classes)) >= 0)
    if len(chosen := np.sort(np.random.default_rng(0).permutation(known)[:_CALIBRATING])):
        model.calibration = Calibration()
        model.calibrate(held[chosen].x, model.classes[targets[chosen]])
        storage.write(storage.read(folder) | storage.header(model, origin), storage.locate(folder))


def _what_was_read(data: Data) -> list[str]:
    notes = list(data.train.notes)
    if notes and data.val:
        notes.append(f"{len(data.train):,} are for training, and {len(data.val):,} for validation.")
    return notes + [note for note in (data.test.notes if data.test else ()) if note not in notes]


def _evaluate(session: Session, model: Stored, data: Data) -> Findings:
    """Score the model on the splits in `score`, and run the tasks in `show` for the report."""
    config, findings = session.job.config, Findings()
    context = Context(
        model, session.job.folder, lambda: data, figures=config["report"], name=config["name"]
    )
    for split in config["score"]:
        if isinstance(model, Classifier) and getattr(data, split):
            drawn = config["report"] and split == config["score"][-1]
            scored = replace(context, split=split, figures=drawn)
            findings.add(Classify(config["compare"]).run(scored, write_predictions=split == "test"))
    if config["report"] and ranks.rank() == 0 and "test" in config["score"]:
        for spec in config["show"]:
            task = build(spec, Task)
            try:
                findings.add(task.run(context.of_any_split()))
            except InputError as error:
                # A figure that does not suit the data must not fail a run that has been trained.
                findings.notes.append(f"The report has no {spec['part']}: {error}")
    return findings


def _next_commands(job: Job, model: Stored, has_test: bool) -> dict[str, str]:
    """Commands that suit this model, which the summary suggests."""
    command = f"{job.sibling('infer')} {argument('model', job.folder)}"
    if not isinstance(model, Classifier):
        commands = {"Try next": f"{command} task=sample"} if isinstance(model, Draws) else {}
        if job.config["name"].startswith("vae_"):
            head = job.config["name"].replace("vae_", "experiment=latent_")
            commands["To classify"] = f"{job.program} {head} {argument('vae', job.folder)}"
        return commands
    task = "input=PATH"
    if isinstance(model, ChangesItsMind) and isinstance(model, Draws):
        ends = f"source={model.classes[0]}", f"target={model.classes[-1]}"
        task = f"task=morph {shell_words(*ends)}"
    elif isinstance(model, GenerativeClassifier):
        task = "task=explain" + ("" if has_test else " input=PATH")
    return {"Try next": f"{command} {task}", "Try it live": f"{command} task=serve"}
