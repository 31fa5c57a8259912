"""From the words on a command line to a part's arguments."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Literal

import numpy as np
import pytest
import torch
from hydra import compose, initialize_config_dir
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import MissingConfigException
from omegaconf import OmegaConf

from pplightning import InputError
from pplightning.errors import message_for
from pplightning.registry import construct
from pplightning.runs import arguments, folder, settings
from pplightning.runs.cli import CONF
from pplightning.runs.job import Job


@dataclass
class Base:
    rate: float = 1.0
    on: bool = True
    sizes: Sequence[int] | None = None
    pair: tuple[int, str] = (1, "a")
    weights: Mapping[str, float] | None = None
    mode: Literal["a", "b"] = "a"
    place: str | Path = "."


class Part(Base):
    def __init__(self, count: "int" = 1, hidden: "NotImported" = None, bare=None, **settings):  # noqa: F821
        super().__init__(**settings)


@pytest.mark.parametrize(
    ("kind", "choice"),
    [("train", f"experiment={path.stem}") for path in sorted(CONF.glob("experiment/*"))]
    + [("infer", f"task={path.stem}") for path in sorted(CONF.glob("task/*"))],
)
def test_the_shipped_settings_suit_their_annotations(kind, choice):
    import_module("pplightning.runs.training")
    with initialize_config_dir(str(CONF), version_base="1.3"):
        config = OmegaConf.to_container(compose(kind, [choice, "name=x"]), resolve=True)
    settings.prepare(kind, config)
    settings.check_parts(job := Job(kind, config, Path()))
    config["logger"] = {"part": "wandb", "tags": 5}
    with pytest.raises(InputError, match=r"logger\.tags"):
        settings.check_parts(job)


def test_suitable_settings_reach_the_part():
    given = {"rate": 2, "on": 0, "sizes": np.arange(2), "pair": [2, "b"], "weights": {"a": 1}}
    part = construct(Part, given | {"count": np.int64(3), "hidden": "x", "bare": [None]})
    assert (part.rate, part.pair) == (2, [2, "b"])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"count": 1.5}, "count must be a whole number, not 1.5"),
        ({"count": True}, "count must be a whole number, not true"),
        ({"rate": None}, "rate must be a number, not null"),
        ({"on": "no"}, "on must be true or false, not 'no'"),
        ({"sizes": "12"}, "sizes must be a list in brackets or null"),
        ({"sizes": [1, "a"]}, "sizes[1] must be a whole number"),
        ({"pair": [1]}, "pair must list 2 values"),
        ({"weights": {"a": "x"}}, "weights.a must be a number"),
        ({"mode": "c"}, "mode must be a or b"),
        ({"place": 5}, "place must be text or a path"),
        ({"size": [1]}, "size is an unknown setting. Did you mean sizes?"),
    ],
)
def test_a_wrong_setting_is_named(given, message):
    with pytest.raises(InputError) as refusal:
        construct(Part, given)
    assert f"Part's {message}" in str(refusal.value)


def test_a_parts_own_mistake_is_not_blamed_on_a_setting():
    def broken(rate: float):
        return Base(speed=rate)

    with pytest.raises(TypeError):
        construct(broken, {"rate": 1})


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("data.train=nope (1).csv", "nope (1).csv"),
        ("input=Bob's [2].csv", "Bob's [2].csv"),
        ("data.train=[a (1).csv, été.csv,b.csv]", ["a (1).csv", "été.csv", "b.csv"]),
        ("data.train=['a,b.csv',c]", ["a,b.csv", "c"]),
        ("input=is,there.csv", "is,there.csv"),
        ("data.channels=[acc (g),2]", ["acc (g)", 2]),
        ("target=été", "été"),
        ("source=9", 9),
        ("data.test=null", None),
    ],
)
def test_names_need_no_quotes_for_hydra(typed, meant, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "is,there.csv").touch()
    assert OverridesParser.create().parse_override(arguments.quoted(typed)).value() == meant


def test_sweeps_stay_sweeps():
    assert arguments.quoted("input=a (1).csv,b.csv") == 'input="a (1).csv",b.csv'
    for typed in ("seed=range(4,64)", "x=tag(log,interval(1,2))", "x=[1,2],[3]", "x={a:1}", "-m"):
        assert arguments.quoted(typed) == typed


@pytest.mark.parametrize("choice", ["sweeper/optuna", "launcher/joblib", "launcher/submitit_slurm"])
def test_a_missing_extra_is_answered_with_its_command(choice):
    error = MissingConfigException(f"In 'hydra/config': Could not find 'hydra/{choice}'\n")
    extra = choice.split("/")[1].removesuffix("_slurm")
    assert f'pip install "pplightning[{extra}]"' in arguments.reworded(error, CONF)


@pytest.mark.parametrize(
    "allocate",
    [lambda: torch.empty(2**58), lambda: torch.empty(2**40, 2**40), lambda: np.empty(2**58)],
)
def test_running_out_of_memory_is_one_line(allocate):
    with pytest.raises((RuntimeError, MemoryError)) as failure:
        allocate()
    assert message_for(failure.value).startswith("Out of memory")


def test_suggested_commands_are_quoted_for_the_systems_shell(monkeypatch):
    words = ("seed=1", r"model=outputs\a b&c")
    assert folder.shell_words(*words) == r"seed=1 'model=outputs\a b&c'"
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        assert folder.shell_words(*words) == r'seed=1 "model=outputs\a b&c"'
