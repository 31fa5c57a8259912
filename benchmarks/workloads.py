"""What speed.py times within Python. Each public function runs in a process of its own."""

import contextlib
import ctypes
import gc
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import hydra
import inputs
import numpy as np
import plain
import torch
from cases import Case
from measuring import medians
from running import Cost

import pplightning
from pplightning.runs import cli
from pplightning.runs.hardware import peak_memory_gb

Work = Callable[[], object]


def _seconds(*works: Work, budget: float = 0.6) -> list[float]:
    """Medians of as many turns as fit into `budget` seconds, and of one at least."""
    once = medians(*works, repeats=1)
    repeats = min(9 if len(works) == 1 else 3, int(budget / sum(once)))
    return medians(*works, repeats=repeats) if repeats > 1 else once


def _forget_peak() -> None:
    """Give freed memory back, and have Linux count the peak from now."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")


def command(kind: str, settings: list[str]) -> Cost:
    """train.py or infer.py, without the imports that this process has done."""
    sys.argv = [f"{kind}.py", *settings]
    with tempfile.TemporaryDirectory() as place, tempfile.TemporaryFile("w+") as log:
        began = time.perf_counter()
        try:
            with (
                contextlib.chdir(place),
                contextlib.redirect_stdout(log),
                contextlib.redirect_stderr(log),
            ):
                getattr(cli, kind)()
        except SystemExit as error:
            log.seek(0)
            raise RuntimeError(f"{kind}.py {' '.join(settings)}\n{log.read()}{error}") from None
        return Cost(time.perf_counter() - began, peak_memory_gb())


def train(folder: Path, settings: list[str], batches: int | None = None) -> Cost:
    """One epoch a stage, or that many batches, with little validation and no report."""
    with hydra.initialize_config_dir(str(cli.CONF), version_base="1.3"):
        config = hydra.compose("train", settings)
    short = ["score=[]", "report=false", f"hydra.run.dir={folder}"]
    if config.model.part not in ("few_shot", "nearest"):
        short += ["trainer.max_epochs=1", "++data.epoch_batches=1"]
        short += ["pretrain.max_epochs=1"] * ("pretrain" in config)
        short += [f"trainer.limit_train_batches={batches}", "data.val_size=40"] * bool(batches)
    return command("train", settings + short)


def _work(folder: Path, model: Any, case: Case, count: int) -> Work:
    given = count if case.method == "sample" else inputs.samples(folder, case.inputs, count)[0]
    return partial(getattr(model, case.method), given)


def pace(folder: Path, run: Path, case: Case) -> float:
    """Roughly the seconds an input takes."""
    model = pplightning.load(run)
    _work(folder, model, case, 3)()
    work = _work(folder, model, case, 33)
    (seconds,) = medians(work, repeats=1)
    if seconds < 0.1:  # too few to outweigh the cost of a call
        return medians(_work(folder, model, case, 300), repeats=1)[0] / 300
    return seconds / 33


def api(folder: Path, run: Path, case: Case, sizes: tuple[int, int, int]) -> dict[str, Any]:
    """Seconds for each number of inputs, for a tenth of the most, and for the baseline."""
    model = pplightning.load(run)
    one, some, most, tenth = (_work(folder, model, case, n) for n in (*sizes, sizes[2] // 10))
    _forget_peak()
    one(), tenth()
    found = {"tenth": _seconds(tenth)[0]}
    before = peak_memory_gb()
    (longest,) = _seconds(most)
    found |= {"memory": peak_memory_gb(), "more memory": peak_memory_gb() - before}
    (shortest,) = _seconds(one)
    if baseline := _baseline(model, case, inputs.samples(folder, case.inputs, sizes[1])[0]):
        found["peer"], peer = baseline
        middle, found["theirs"] = _seconds(some, peer)
    else:
        (middle,) = _seconds(some)
    return found | {"seconds": (shortest, middle, longest)}


def _baseline(model: Any, case: Case, x: np.ndarray) -> tuple[str, Work] | None:
    """What one would run instead, on inputs that are already preprocessed."""
    if case.method == "explain":
        return None
    if case.method == "spot":
        windows = torch.from_numpy(x).unfold(1, model.inputs.shape[1], 10).transpose(0, 1)
        return "MiniRocket on every tenth window", _minirocket(model, windows)
    if case.run in ("photos", "predictive_dinov2"):
        return "The backbone alone", plain.backbone(x)
    ready = torch.cat([chunk.values for chunk in model.observe(x)])
    match case.run.split("_"), case.method:
        case _, "encode":
            return "The bare encoder", partial(model.generator.posterior, ready)
        case _, "sample":
            codes = torch.randn(len(x), model.generator.latent_dim)
            return "The bare decoder", partial(model.generator.decoder, codes)
        case ["latent", _], _:
            vae, steps = model.generator, model.inference.steps
            return "A loop over images", partial(plain.belief_updates, vae, ready, steps)
        case ["egem", _], _:
            experts = plain.unstacked(model.generator.lstm, *model.inputs.shape)
            return "Batched `nn.LSTM`s", plain.at_its_best(experts, ready)
        case ["experts", "characters"], _:
            return "MiniRocket", _minirocket(model, ready)
        case ["experts" | "nearest", _], _:
            from sklearn.neighbors import KNeighborsClassifier

            nearest = KNeighborsClassifier(1).fit(model.exemplars.flatten(1), model.owners)
            return "scikit-learn's 1-NN", partial(nearest.predict, ready.flatten(1).numpy())
        case ["predictive", _], _:
            network = plain.VGG16(ready.shape[1:]).eval().requires_grad_(False)
            return "VGG16", partial(network, ready)
    return "The bare forward pass", partial(model, ready)


def _minirocket(model: Any, x: torch.Tensor) -> Work:
    from aeon.classification.convolution_based import MiniRocketClassifier

    rocket = MiniRocketClassifier(n_jobs=torch.get_num_threads())
    rocket.fit(model.exemplars.numpy(), model.owners.numpy())
    return partial(rocket.predict, x.contiguous().numpy())


def growing(settings: list[str], sizes: list[tuple[int, int, int]]) -> list[tuple[float, ...]]:
    """`_grown` at each size, after a tiny one that pays for the late imports."""
    _grown(settings, 2, 2, sizes[0][2])
    return [_grown(settings, *size) for size in sizes]


def _grown(settings: list[str], classes: int, shots: int, length: int) -> tuple[float, ...]:
    """Seconds to train on made-up data and to predict 20 inputs, and the peak memory."""
    _forget_peak()
    as_images, y = "data=sequences" not in settings, np.arange(classes).repeat(shots)
    x = inputs.random_walks(np.concatenate([y, np.arange(20) % classes]), length, as_images)
    with tempfile.TemporaryDirectory() as scratch:
        np.savez(file := Path(scratch) / "train.npz", x=x[: len(y)], y=y)
        given = [f"data.train={file}", "data.val_size=0", *[f"data.size={length}"] * as_images]
        fit = train(run := Path(scratch) / "run", settings + given)
        model = pplightning.load(run)
    model.predict(x[-1:])
    (predicting,) = _seconds(partial(model.predict, x[len(y) :]), budget=0.3)
    return fit.seconds, predicting, peak_memory_gb()
