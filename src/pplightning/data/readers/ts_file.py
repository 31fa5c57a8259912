"""The .ts format of the UEA and UCR archives.

aeon's reader turns the labels to lower case, which would merge the classes `A` and `a`.
"""

import re
from pathlib import Path

import numpy as np

from pplightning.data.split import Split
from pplightning.errors import InputError


def read_ts(path: Path) -> Split:
    """One sequence a line: channels apart by colons, values by commas, the label last."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text.") from None
    tags: dict[str, str] = {}
    sequences, labels = [], []
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if not line or line[0] in "#%":
            continue
        if "data" not in tags:
            if tag := re.match(r"@\s*(\S+)\s*(\S*)", line.lower()):
                tags[tag[1]] = tag[2]
            continue
        if tags.get("timestamps") == "true":
            raise InputError(f"{path} has time stamps. Save it as a CSV with a column `time`.")
        fields = line.replace("?", "nan").split(":")
        if tags.get("classlabel") == "true":
            labels.append(line.rpartition(":")[2].strip())
            fields.pop()
        try:
            sequences.append(np.array([field.split(",") for field in fields], float))
        except ValueError:
            raise InputError(
                f"{path}, line {number}: expected channels of equally many numbers."
            ) from None
    if not sequences:
        raise InputError(f"{path} has no sequences after a line `@data`.")
    return Split.numbered(sequences, np.array(labels) if labels else None)
