"""What infer.py does: load a model and run one task with it."""

from typing import TYPE_CHECKING

from pplightning import methods, ranks, tasks
from pplightning.errors import InputError
from pplightning.importing import without_collecting
from pplightning.inference import Inference
from pplightning.models import storage
from pplightning.models.generative import GenerativeClassifier
from pplightning.models.stored import Stored
from pplightning.registry import Spec, build
from pplightning.report.content import Findings
from pplightning.runs.session import Outcome, Session
from pplightning.tasks.base import Context, Task
from pplightning.tasks.serve import Serve

if TYPE_CHECKING:
    from pplightning.data.module import Data

__all__ = ["infer", "methods", "tasks"]


def infer(session: Session) -> Outcome:
    config = session.job.config
    task = build(config["task"], Task)
    reading = {key: value for key, value in config["data"].items() if value is not None}
    if config["checkpoint"] is None:
        if not isinstance(task, Serve):
            raise InputError("This command needs model=")
        empty = task.run_empty(session.job.folder, reading) if ranks.rank() == 0 else Findings()
        return Outcome("serve", empty)
    checkpoint = storage.read(config["checkpoint"])
    model = _with_inference(storage.restore(checkpoint).to(session.device), config["inference"])
    origin = checkpoint["pplightning"].get("run", {})

    def open_run_data() -> "Data":
        if "data" not in origin:
            raise InputError("This model was saved without a data set. Give it input=PATH.")
        with without_collecting():
            from pplightning.data.catalog import open_data

        return open_data(origin["data"], origin["seed"])

    context = Context(
        model,
        session.job.folder,
        open_run_data,
        config["input"],
        config["split"],
        config["report"],
        origin.get("name", "saved"),
        reading,
        origin,
    )
    findings = task.run(context) if task.sharded or ranks.rank() == 0 else Findings()
    return Outcome(f"{config['task']['part']} with {origin.get('name', 'a saved model')}", findings)


def _with_inference(model: Stored, chosen: Spec) -> Stored:
    """A whole config replaces the model's own inference; single settings change it."""
    changes = {key: value for key, value in chosen.items() if value is not None}
    if isinstance(model, GenerativeClassifier):
        return model.using(chosen) if "blocks" in chosen else model.using(**changes)
    if Inference.of(changes) != Inference():
        raise InputError(f"inference= needs a generative model, not a {model.spec['part']} one.")
    return model
