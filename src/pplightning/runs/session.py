"""What surrounds the work of train.py and infer.py alike: folder, tracking, report and summary."""

import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from rich.console import Console
from rich.text import Text

from pplightning import ranks
from pplightning.files import write_json
from pplightning.importing import without_collecting
from pplightning.registry import build, import_plugins
from pplightning.report.content import Findings, format_metric
from pplightning.runs import folder, hardware, settings
from pplightning.runs.job import Job
from pplightning.runs.tracking import Tracker


@dataclass
class Session:
    """A job under way. Ranks other than 0 have an empty record and a tracker that does nothing."""

    job: Job
    device: torch.device
    tracker: Tracker = field(default_factory=Tracker)
    record: dict[str, Any] = field(default_factory=dict)
    said: list[str] = field(default_factory=list)

    def say(self, notes: list[str]) -> None:
        """Print notes now, and leave them out of the summary at the end."""
        self.said += notes
        if notes and ranks.rank() == 0:
            print(*notes, sep="\n", flush=True)

    def publish(
        self, place: Path, title: str, findings: Findings, published: dict[str, float]
    ) -> None:
        """Write the report and, last of all, `metrics.json`, which marks the work as finished."""
        if self.job.config["report"]:
            from pplightning.report.page import write_report

            record = self.record
            facts = {
                "Seed": str(self.job.config.get("seed", "that of the model's run")),
                "Started": record["started"],
                "Hardware": ", ".join(f"{k} {v}" for k, v in record["hardware"].items()),
                "Versions": ", ".join(f"{k} {v}" for k, v in record["versions"].items()),
                "Git commit": record["git_commit"] or "none",
            }
            suffix = self.job.config["figures"]["format"]
            write_report(place, title, findings, published, record["command"], facts, suffix)
        write_json(place / "metrics.json", findings.metrics)


@dataclass(frozen=True)
class Outcome:
    """What a job's work gives back, for its report and its summary in the terminal."""

    title: str
    findings: Findings
    published: dict[str, float] = field(default_factory=dict)  # a paper's figures
    next_commands: dict[str, str] = field(default_factory=dict)


def execute(job: Job) -> None:
    """Do one job in this process, as one of its ranks."""
    with without_collecting():
        if job.kind == "train":
            from pplightning.runs.training import train as work
        else:
            from pplightning.runs.inferring import infer as work

    hardware.keep_freed_memory()
    sys.path.append(str(Path.cwd()))  # where a user's plugin usually lies
    import_plugins(job.config["plugins"])
    settings.check_parts(job)
    spent = time.process_time()
    session = Session(job, hardware.device(job.config["trainer"]["accelerator"]))
    with ExitStack() as stack:
        if ranks.rank() == 0:
            session.record = stack.enter_context(
                folder.claimed(job, hardware.describe(session.device))
            )
            session.tracker = build(job.config["logger"], Tracker)
            stack.enter_context(session.tracker.tracking(job))
        ranks.from_first(None)
        outcome = work(session)
        if ranks.rank() == 0:
            session.publish(job.folder, outcome.title, outcome.findings, outcome.published)
            session.tracker.log(outcome.findings)
            session.record["published"] = outcome.published
            session.record["cpu_seconds"] = round(time.process_time() - spent, 1)
            session.record["seconds"] = round(time.time() - job.began, 1)
            session.record["peak_memory_gb"] = hardware.peak_memory_gb()
            write_json(job.folder / "run.json", session.record)
            _summarise(session, outcome)


def _summarise(session: Session, outcome: Outcome) -> None:
    """Print the notes, the scores, where the results are, and what to try next."""
    job, console = session.job, Console(soft_wrap=True, highlight=False)
    lines = {}
    for name, value in outcome.findings.metrics.items():
        if not name.startswith("train/") or name == "train/held_out_accuracy":
            paper = outcome.published.get(name)
            beside = "" if paper is None else f"  (paper: {format_metric(name, paper)})"
            lines[name] = format_metric(name, value) + beside
    lines["Folder"] = folder.shown(job.folder)
    for name in ("predictions.csv", "events.csv", "report.html"):
        if (job.folder / name).exists():
            lines[Path(name).stem.title()] = folder.shown(job.folder / name)
    if job.group is None:
        lines |= outcome.next_commands
    console.print(Text(f"\n{outcome.title}: done in {session.record['seconds']:.0f} s", "bold"))
    for note in outcome.findings.notes:
        if note not in session.said:
            console.print(Text(f"  {note}"))
    for label, text in lines.items():
        console.print(Text.assemble((f"  {label:<{max(map(len, lines))}}  ", "cyan"), text))
