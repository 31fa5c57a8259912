"""One command's work, as plain data that can be handed to another process."""

import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import yaml

from pplightning.errors import InputError
from pplightning.registry import Spec

SOURCES = ("vae", "features", "extend")  # the settings that name a run to build on
_HARDWARE = ("accelerator", "devices", "num_nodes")


@dataclass(frozen=True)
class Job:
    """One run of train.py or infer.py. `overrides` are the settings as the user typed them."""

    kind: Literal["train", "infer"]
    config: Spec  # resolved
    folder: Path
    overrides: tuple[str, ...] = ()
    program: str = "python train.py"
    group: str | None = None  # the sweep that it belongs to
    search: str | None = None  # minimize or maximize, if that sweep is a search
    resumed: bool = False
    began: float = field(default_factory=time.time)

    @property
    def keys(self) -> list[str]:
        """The settings that the command line changed."""
        return [override.partition("=")[0].lstrip("+~") for override in self.overrides]

    @property
    def source_key(self) -> str | None:
        """Which of `SOURCES` this experiment takes. It also names the first stage's folder."""
        return next((key for key in SOURCES if key in self.config), None)

    def sibling(self, kind: str) -> str:
        """The train or infer command, spelt the way that this one was called."""
        head, _, tail = self.program.rpartition(self.kind)
        return head + kind + tail

    def resuming(self, folder: Path) -> "Job":
        """The run in `folder` as it was configured, on this command's hardware and logger."""
        try:
            config = stored_config(folder)
            config["model"], config["data"], config["trainer"]
        except (OSError, ValueError, yaml.YAMLError, KeyError, TypeError, AttributeError):
            raise InputError(f"{folder} is not a training run: no readable config.yaml.") from None
        config["plugins"] = self.config["plugins"]
        for key in ("figures", "objective"):
            config.setdefault(key, self.config[key])
        for key in self.keys:
            group, _, setting = key.partition(".")
            if group == "trainer":
                names = [setting] if setting else _HARDWARE
                config["trainer"] |= {name: self.config["trainer"][name] for name in names}
            elif group in ("logger", "report", "figures"):
                config[group] = self.config[group]
            elif group not in ("resume", "plugins"):
                raise InputError(
                    f"resume= keeps the run's settings, so {key} cannot change. "
                    "Only trainer, logger, report and figures can."
                )
        return replace(self, config=config, folder=folder, resumed=True)


def stored_config(folder: Path) -> Spec:
    """A run's config.yaml, with settings of earlier releases converted to today's.

    It is read as plain YAML, so nothing that it names is resolved or imported.
    """
    config = yaml.safe_load((folder / "config.yaml").read_text(encoding="utf-8"))
    if (inference := config.get("model", {}).get("inference") or {}).get("sparse_code"):
        from pplightning.methods.predictive.sparse_code import ISTA

        config["model"]["inference"] = ISTA | {"steps": inference["steps"]}
    return config
