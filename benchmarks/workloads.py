"""What speed.py times within Python. Each function runs in a fresh process."""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import plain
import torch
import yaml
from measuring import medians

import pplightning
from pplightning.models import storage
from pplightning.runs.hardware import keep_freed_memory, peak_memory_gb, precision


def write_inputs(folder: Path, counts: tuple[int, ...]) -> None:
    """`SET_COUNT.npz` from the test splits, repeated where they are too small."""
    from pplightning.data.characters import CharacterTrajectories
    from pplightning.data.vision import CIFAR10, MNIST

    for name, source in (
        ("mnist", MNIST),
        ("cifar", CIFAR10),
        ("characters", CharacterTrajectories),
    ):
        test = source().test
        x = test.x
        if name == "characters":
            x = np.stack([np.pad(one, ((0, 0), (0, 205 - one.shape[1]))) for one in x])
        order = np.random.default_rng(0).permutation(len(x))
        for count in counts:
            chosen = np.resize(order, count)
            np.savez(folder / f"{name}_{count}.npz", x=x[chosen], y=test.labels[chosen])


def api(run: Path, file: Path) -> dict[str, Any]:
    """`predict` on ever more inputs, with the peak memory so far; then `explain` and a baseline."""
    model, x, found = pplightning.load(run), np.load(file)["x"], {}
    model.predict(x[:100])
    for count, repeats in ((1, 9), (1000, 1), (10_000, 1)):
        (found[count],) = medians(partial(model.predict, x[:count]), repeats=repeats)
        found[f"memory {count}"] = peak_memory_gb()
    found["peer"], peer = _baseline(model, x[:100])
    peer()
    found[100], found["baseline"] = medians(partial(model.predict, x[:100]), peer, repeats=3)
    if hasattr(model, "engine"):
        (found["explain"],) = medians(partial(model.explain, x[:100]), repeats=1)
    return found


def _baseline(model: Any, x: np.ndarray) -> tuple[str, Callable[[], object]]:
    """What one would run instead, on inputs that are already preprocessed."""
    ready = torch.cat([chunk.values for chunk in model.observe(x)])
    match model.spec["part"]:
        case "latent_readout":
            vae, steps = model.generator, model.inference.steps
            return "A loop over images", partial(plain.belief_updates, vae, ready, steps)
        case "expert_ensemble":
            experts = plain.unstacked(model.generator.lstm, *model.inputs.shape)
            return "`nn.LSTM`s", plain.at_its_best(experts, ready)
        case "sequence_experts":
            from aeon.classification.convolution_based import MiniRocketClassifier

            rocket = MiniRocketClassifier(n_jobs=torch.get_num_threads())
            rocket.fit(model.exemplars.numpy(), model.owners.numpy())
            return "MiniRocket", partial(rocket.predict, ready.numpy())
        case "nearest_exemplar" | "image_experts":
            from sklearn.neighbors import KNeighborsClassifier

            nearest = KNeighborsClassifier(1).fit(model.exemplars.flatten(1), model.owners)
            return "scikit-learn's 1-NN", partial(nearest.predict, ready.flatten(1).numpy())
        case "predictive_readout":
            network = plain.VGG16(model.inputs.shape).eval().requires_grad_(False)
            return "VGG16", partial(network, ready)
    return "The bare network", partial(model, ready)


def belief_update(run: Path, file: Path) -> dict[str, float]:
    """Seconds for 1,000 images: ours, a loop, the decoder's passes alone, and their arithmetic."""
    from torch.utils.flop_counter import FlopCounterMode

    model, x = pplightning.load(run), np.load(file)["x"][:1000]
    vae, steps = model.generator, model.inference.steps
    images = torch.cat([chunk.values for chunk in model.observe(x)])
    codes, square = vae.posterior(images)[0], torch.rand(1536, 1536)

    def passes(codes: torch.Tensor) -> None:
        for chunk in codes.split(model.chunk) * steps:
            drawn = vae.decoder(code := chunk.clone().requires_grad_())
            drawn.backward(drawn.detach(), inputs=[code])

    with FlopCounterMode(display=False) as counter:
        passes(codes[:1])
    ours, loop, decoder, product = medians(
        partial(model.predict, x),
        partial(plain.belief_updates, vae, images, steps),
        partial(passes, codes),
        partial(torch.mm, square, square),
        repeats=3,
    )
    arithmetic = len(x) * counter.get_total_flops() / (2 * len(square) ** 3 / product)
    return {"ours": ours, "loop": loop, "decoder": decoder, "arithmetic": arithmetic}


def training_step(run: Path, steps: int) -> tuple[float, float]:
    """Seconds a step of the run's last stage takes through our Trainer, and in a bare loop."""
    from lightning import Callback

    from pplightning.data.catalog import open_data
    from pplightning.runs import fitting, training  # noqa: F401  (registers the models)
    from pplightning.runs.job import Job
    from pplightning.runs.session import Session
    from pplightning.training.module import build_model

    keep_freed_memory()
    config, cpu = yaml.safe_load((run / "config.yaml").read_text()), torch.device("cpu")
    data = open_data(config["data"], 0)
    extras = {"source": storage.restore(storage.read(run))} if "pretrain" in config else {}
    module = build_model(config["model"], data, **extras)
    halved, through, bare = precision("auto", cpu) == "bf16-mixed", [], []

    class TakeTurns(Callback):
        """Times each of Lightning's epochs, and then as many bare steps."""

        def on_train_epoch_start(self, trainer: Any, _: Any) -> None:
            self.ends: list[float] = []

        def on_train_batch_end(self, *_: Any) -> None:
            self.ends.append(time.perf_counter())

        def on_train_epoch_end(self, trainer: Any, _: Any) -> None:
            through.extend(np.diff(self.ends))
            optimizer, ends = trainer.optimizers[0], []
            schedule = trainer.lr_scheduler_configs[0].scheduler
            for x, y in islice(trainer.train_dataloader, steps):
                optimizer.zero_grad()
                with torch.autocast("cpu", enabled=halved):
                    loss = module.losses(x, y).terms["loss"]
                loss.backward()
                module.on_before_optimizer_step(optimizer)
                optimizer.step()
                schedule.step()
                ends.append(time.perf_counter())
            bare.extend(np.diff(ends))

    module.configure_callbacks = TakeTurns
    short = {"max_epochs": 4, "limit_train_batches": steps, "limit_val_batches": 0}
    with tempfile.TemporaryDirectory() as scratch:
        session = Session(Job("train", config, Path(scratch)), cpu)
        fitting.fit(
            session, module, module.for_run(data), Path(scratch), config["trainer"] | short, ""
        )
    return median(through), median(bare)


def empty_step(steps: int = 2000) -> float:
    """What Lightning itself adds to a step: a stock Trainer on one weight, less a bare loop."""
    from lightning import LightningModule, Trainer

    class Empty(LightningModule):
        def __init__(self) -> None:
            super().__init__()
            self.weight = torch.nn.Parameter(torch.ones(()))

        def training_step(self, batch: torch.Tensor) -> torch.Tensor:
            return self.weight * batch

        def configure_optimizers(self) -> torch.optim.Optimizer:
            return torch.optim.SGD(self.parameters())

    module, batches = Empty(), torch.ones(steps)
    optimizer = module.configure_optimizers()

    def bare() -> None:
        for batch in batches:
            optimizer.zero_grad()
            module.training_step(batch).backward()
            optimizer.step()

    def through() -> None:
        quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar"), False)
        Trainer(accelerator="cpu", max_epochs=1, **quiet).fit(module, batches)

    slow, fast = medians(through, bare, repeats=3)
    return (slow - fast) / steps


def few_shot(kind: str, classes: int, length: int) -> tuple[float, float, float]:
    """Seconds to fit 4 examples a class and to predict 1,000 inputs, and the peak memory."""
    random = np.random.default_rng(0)
    shape = (3, length) if kind == "sequences" else (length, length)
    templates = random.normal(size=(classes, *shape)).cumsum(-1) / length**0.5

    def draw(labels: np.ndarray) -> np.ndarray:
        x = templates[labels].astype(np.float32)
        x += 0.1 * random.standard_normal(x.shape, np.float32)
        return x if kind == "sequences" else 1 / (1 + np.exp(-x))

    y = np.arange(classes).repeat(4)
    x, unseen, model = draw(y), draw(np.arange(1000) % classes), pplightning.ExpertClassifier(kind)
    fit, predict = medians(partial(model.fit, x, y), partial(model.predict, unseen), repeats=3)
    return fit, predict, peak_memory_gb()
