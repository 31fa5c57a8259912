"""What the benchmarks share: timing side by side, and writing a table into the docs."""

import re
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
_REST = 0.3  # seconds


def medians(*works: Callable[[], object], repeats: int) -> list[float]:
    """Each one's median seconds. They take turns, so that a slow spell slows them all.

    After its work, a library's threads spin for a while, and would slow the next one's down. So
    each turn starts after a rest, and quick work then runs once untimed, to wake its own threads.
    """
    times: list[list[float]] = [[] for _ in works]
    for _ in range(repeats):
        for record, work in zip(times, works, strict=True):
            if len(works) > 1:
                time.sleep(_REST)
                if record and record[-1] < _REST:
                    work()
            began = time.perf_counter()
            work()
            record.append(time.perf_counter() - began)
    return [statistics.median(record) for record in times]


def brief(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds < 1:
        return f"{seconds * 1e3:.3g} ms"
    return f"{seconds:.3g} s" if seconds < 100 else f"{seconds:,.0f} s"


def spread(values: Sequence[float], scale: float = 100, digits: int = 1) -> str:
    if not values:
        return ""
    deviation = f" ± {statistics.stdev(values) * scale:.{digits}f}" if len(values) > 1 else ""
    return f"{statistics.fmean(values) * scale:.{digits}f}{deviation}"


def standing(name: str) -> list[dict[str, str]]:
    """The rows of the table that the docs have now, each by column."""
    text = "".join(page.read_text("utf-8") for page in PAGES)
    found = re.search(rf"<!-- {name} -->\n(.*?)<!-- end -->", text, re.DOTALL)[1]
    lines = [[cell.strip() for cell in line.split("|")[1:-1]] for line in found.splitlines()]
    return [dict(zip(lines[0], cells, strict=True)) for cells in lines[2:]]


def publish(
    name: str, header: Sequence[str], rows: Iterable[Sequence[object]], quietly: bool = False
) -> None:
    """Print a table, and put it after `<!-- name -->` in the README or the docs."""
    lines = (header, ["---"] * len(header), *rows)
    if len(lines) == 2:  # nothing was measured, so the docs keep what they have
        return
    table = "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)
    if not quietly:
        print(table, flush=True)
    place = re.compile(rf"(<!-- {name} -->\n).*?(<!-- end -->)", re.DOTALL)
    for page in PAGES:
        if place.search(text := page.read_text(encoding="utf-8")):
            page.write_text(place.sub(lambda found: found[1] + table + found[2], text), "utf-8")
