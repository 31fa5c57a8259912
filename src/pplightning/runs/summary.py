"""What a sweep ends with: `summary.csv`, a table over seeds, and a plot."""

import json
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from pplightning.files import replacing, write_csv
from pplightning.runs.folder import shown
from pplightning.runs.sweep import RECORD

# The table shows the first of these groups that any job has.
_HEADLINES = (
    ("objective",),
    ("test/accuracy", "test/feedforward_accuracy", "val/accuracy", "morph/success"),
    ("val/loss", "train/loss"),
)
# It also shows these, by which the rules of predictive coding are compared.
_DIAGNOSTICS = ("train/disequilibrium", "train/cosine")


@dataclass(frozen=True)
class Result:
    folder: Path
    settings: dict[str, str]
    status: str
    error: str | None
    metrics: dict[str, float]
    published: float | None  # a paper's test accuracy for the same setting


def collect(sweep: Path) -> list[Result]:
    """Every job that has started in a sweep's folder, in the order of their settings."""
    results = []
    for path in sweep.glob(f"*/{RECORD}"):
        record = json.loads(path.read_text())
        pairs = (override.partition("=") for override in record["overrides"])
        settings = {key.lstrip("+"): value for key, _, value in pairs}
        finished = record["status"] == "finished"
        metrics, run = (
            json.loads((path.parent / name).read_text() if finished else "{}")
            for name in ("metrics.json", "run.json")
        )
        if "objective" in record:
            metrics = {"objective": record["objective"]} | metrics
        paper = run.get("published", {}).get("test/accuracy")
        results.append(
            Result(path.parent, settings, record["status"], record["error"], metrics, paper)
        )
    return sorted(results, key=lambda r: [(len(v) * v.isdigit(), v) for v in r.settings.values()])


def mean_and_spread(metric: str, values: Sequence[float]) -> str:
    """Accuracies in per cent. The spread is the sample standard deviation."""
    scale, digits = (100, ".2f") if metric.endswith(("accuracy", "success")) else (1, ".4g")
    if not values:
        return ""
    spread = f" ± {statistics.stdev(values) * scale:{digits}}" if len(values) > 1 else ""
    return f"{statistics.fmean(values) * scale:{digits}}{spread}"


def summarise(sweep: Path) -> int:
    """Write and print the summary, and return how many jobs are not finished."""
    if not (results := collect(sweep)):
        return 0
    keys = list({key: None for result in results for key in result.settings})
    metrics = list({name: None for result in results for name in result.metrics})
    rows = (
        [*map(r.settings.get, keys), r.status, *map(r.metrics.get, metrics), r.folder.name, r.error]
        for r in results
    )
    write_csv(sweep / "summary.csv", [*keys, "status", *metrics, "folder", "error"], rows)

    groups = _by_setting(results, keys)
    headlines = ([name for name in names if name in metrics] for names in _HEADLINES)
    columns = next(filter(None, headlines), metrics[:3])
    columns += [name for name in _DIAGNOSTICS if name in metrics and name not in columns]
    console = Console(highlight=False)
    console.width = console.width if console.is_terminal else 240
    console.print(_table(groups, columns))
    unfinished = [result for result in results if result.status != "finished"]
    for result in unfinished:
        line = f"{result.status.upper()} {result.folder.name}: {result.error or 'it was stopped'}"
        console.print(Text(line, "red"), soft_wrap=True)
    if columns:
        from pplightning.report import charts

        plotted = {name: _values(group, columns[0]) for name, group in groups.items()}
        with replacing(sweep / "summary.png") as file:
            file.write(charts.spread(columns[0], {k: v for k, v in plotted.items() if v}))
    console.print(Text(f"Summary: {shown(sweep / 'summary.csv')}"), soft_wrap=True)
    return len(unfinished)


def _by_setting(results: list[Result], keys: list[str]) -> dict[str, list[Result]]:
    """The jobs that differ only in their seed, named by the settings that the sweep varies."""
    varied = [k for k in keys if k != "seed" and len({r.settings.get(k) for r in results}) > 1]
    groups: dict[str, list[Result]] = {}
    for result in results:
        name = " ".join(f"{key}={result.settings[key]}" for key in varied if key in result.settings)
        groups.setdefault(name or "all jobs", []).append(result)
    return groups


def _values(group: list[Result], metric: str) -> list[float]:
    return [result.metrics[metric] for result in group if metric in result.metrics]


def _table(groups: dict[str, list[Result]], columns: list[str]) -> Table:
    table = Table(title="Mean ± standard deviation over seeds")
    for heading in ("setting", "finished", *columns):
        table.add_column(heading.replace("/", " ").replace("_", " "), overflow="fold")
    papers = {name: [r.published for r in group if r.published] for name, group in groups.items()}
    if compared := "test/accuracy" in columns and any(papers.values()):
        table.add_column("paper")
    for name, group in groups.items():
        done = sum(result.status == "finished" for result in group)
        cells = [mean_and_spread(metric, _values(group, metric)) for metric in columns]
        if compared:
            cells.append(mean_and_spread("accuracy", papers[name][:1]))
        table.add_row(Text(name), f"{done} of {len(group)}", *cells)
    return table
