"""Where a run's results go besides its folder: nowhere, or Weights & Biases."""

import io
import os
import re
import secrets
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pplightning.errors import InputError
from pplightning.files import write_text
from pplightning.registry import register
from pplightning.report.content import Example, Findings
from pplightning.runs import objective
from pplightning.runs.folder import shell_words
from pplightning.runs.job import Job

if TYPE_CHECKING:
    from lightning.pytorch.loggers import Logger


@register("local")
class Tracker:
    """The base of trackers, which itself uploads nothing: the run's folder has all the results."""

    @contextmanager
    def tracking(self, job: Job) -> Iterator[None]:
        yield

    def lightning_logger(self, stage: str) -> "Logger | None":
        """Where a stage's `self.log` goes. A first stage's names start with `stage/`."""
        return None

    def log(self, findings: Findings) -> None:
        """Record the final results. Their figures are already in the run's folder."""

    def keep(self, checkpoint: Path) -> None:
        """Record the best checkpoint."""


@register("wandb")
class WandbTracker(Tracker):
    """One W&B run a job. It is online after `wandb login`, and offline otherwise."""

    def __init__(
        self,
        project: str,
        entity: str | None = None,
        group: str | None = None,
        tags: Sequence[str | float] = (),
        mode: str | None = None,
        log_checkpoint: bool = False,
    ) -> None:
        self.mode: Any = mode or os.environ.get("WANDB_MODE") or None
        if self.mode not in (None, "online", "offline", "dryrun", "disabled"):
            raise InputError(f"logger.mode is online, offline or disabled, not {self.mode!r}.")
        self.project, self.entity, self.group, self.tags = project, entity, group, tags
        self.log_checkpoint = log_checkpoint

    @contextmanager
    def tracking(self, job: Job) -> Iterator[None]:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        import wandb

        mode: Any = self.mode or "online"
        if mode == "online" and not wandb.login(prompt=False, verify=False):
            print("Not logged in to W&B, so this run is logged offline.", file=sys.stderr)
            mode = "offline"
        # A resumed run carries on in the W&B run that it began.
        stored = job.folder / "wandb" / "id"
        name = stored.read_text() if job.resumed and stored.is_file() else secrets.token_hex(6)
        # `wandb agent` chooses the entity, the project and the id, so all three are then stored.
        by_agent = "WANDB_SWEEP_ID" in os.environ
        entity, project, run_id = (
            name.split("/") if "/" in name else (self.entity, self.project, name)
        )
        self.job = job
        try:
            self.run = wandb.init(
                id=None if by_agent else run_id,
                resume="allow",  # offline too, or syncing would replace the earlier curves
                mode=mode,
                dir=job.folder,
                project=None if by_agent else project,
                entity=None if by_agent else entity or None,
                group=self.group or job.group,
                tags=[str(tag) for tag in self.tags],
                name=job.folder.name,
                job_type=job.kind,
                config=job.config,
                settings=wandb.Settings(console="off", silent=mode != "online"),
            )
        except wandb.Error as error:
            raise InputError(f"W&B: {error}. logger.mode=offline needs no server.") from None
        failed, files = 1, Path(self.run.settings.sync_dir)
        try:
            chosen = f"{self.run.entity or ''}/{self.run.project}/{self.run.id}"
            write_text(stored, chosen if by_agent else name)
            yield
            failed = 0
        finally:
            self.run.finish(exit_code=failed)
            wandb.teardown()
            if mode in ("offline", "dryrun"):
                print(f"To upload this run: wandb sync {shell_words(str(files))}", file=sys.stderr)

    def lightning_logger(self, stage: str) -> "Logger":
        from lightning.pytorch.loggers import WandbLogger

        logger = WandbLogger(experiment=self.run, prefix=stage)
        logger.LOGGER_JOIN_CHAR = "/"
        self.run.define_metric("*", step_metric="trainer/global_step")
        return logger

    def log(self, findings: Findings) -> None:
        import wandb

        record: dict[str, Any] = {}
        for picture in findings.pictures:
            record[f"figures/{picture.name}"] = (
                wandb.Image(_opened(picture.frames[0]), caption=picture.title)
                if len(picture.frames) == 1
                else wandb.Video(
                    str(self.job.folder / "figures" / f"{picture.name}.gif"),
                    picture.title,
                    format="gif",
                )
            )
        for table in findings.tables:
            header: Any = list(table.header)
            name = "_".join(re.findall(r"[a-z0-9]+", table.title.lower()))[:64]
            record[f"tables/{name}"] = wandb.Table(header, data=[list(row) for row in table.rows])
        if findings.examples:
            columns: Any = ["id", "label", "truth", "confidence", "input", "explanation"]
            rows = [
                [e.id, e.label, e.truth, e.confidence, *_thumbnails(e)] for e in findings.examples
            ]
            record["predictions"] = wandb.Table(columns, data=rows)
        # The best epoch's values belong in the summary, and not at the end of their curves.
        final = {k: v for k, v in findings.metrics.items() if not k.startswith(("train/", "val/"))}
        if (value := objective.value(self.job.config["objective"], findings.metrics)) is not None:
            final["objective"] = value
        self.run.log(record | final)
        self.run.summary.update(findings.metrics)

    def keep(self, checkpoint: Path) -> None:
        if self.log_checkpoint:
            self.run.log_artifact(str(checkpoint), name=f"model-{self.run.id}", type="model")


def _opened(png: bytes) -> Any:
    from PIL import Image

    return Image.open(io.BytesIO(png))


def _thumbnails(example: Example) -> Iterator[Any]:
    import wandb

    from pplightning.report.samples import Cell, grid

    for sample, over in ((example.observed, None), (example.explanation, example.observed)):
        if sample is None:
            yield None
        else:
            png = grid(example.look, [[Cell(sample, over=over)]])
            yield wandb.Image(_opened(png))
