"""Reading back what an offline W&B run recorded."""

import json
import struct
from dataclasses import dataclass, field
from pathlib import Path

from wandb.proto.wandb_internal_pb2 import Record

_BLOCK, _HEADER = 32768, 7


@dataclass
class Run:
    files: Path
    id: str = ""
    group: str = ""
    project: str = ""
    sweep: str = ""
    exit_code: int | None = None
    config: dict = field(default_factory=dict)
    history: list = field(default_factory=list)
    artifacts: list = field(default_factory=list)

    @property
    def keys(self):
        return {key for row in self.history for key in row}

    def values(self, key):
        return [row[key] for row in self.history if key in row]


def _records(content):
    """A LevelDB log: blocks of fragments, each with a checksum, a length and a type."""
    position, pending = _HEADER, b""
    while position + _HEADER <= len(content):
        if (left := _BLOCK - position % _BLOCK) < _HEADER:
            position += left
            continue
        _, length, kind = struct.unpack_from("<IHB", content, position)
        position += _HEADER + length
        pending += content[position - length : position]
        if kind in (1, 4):  # whole, or the last fragment
            yield Record.FromString(pending)
            pending = b""


def _items(items):
    found = {}
    for item in items:
        *outer, name = item.nested_key or [item.key]
        level = found
        for key in outer:
            level = level.setdefault(key, {})
        level[name] = json.loads(item.value_json)
    return found


def read_runs(folder):
    runs = []
    for path in sorted(folder.rglob("offline-run-*/*.wandb")):
        runs.append(run := Run(path.parent / "files"))
        for record in _records(path.read_bytes()):
            match record.WhichOneof("record_type"):
                case "run":
                    run.id, run.group = record.run.run_id, record.run.run_group
                    run.project, run.sweep = record.run.project, record.run.sweep_id
                    run.config |= _items(record.run.config.update)
                case "history":
                    run.history.append(_items(record.history.item))
                case "artifact":
                    run.artifacts.append(record.artifact.type)
                case "exit":
                    run.exit_code = record.exit.exit_code
    return runs
