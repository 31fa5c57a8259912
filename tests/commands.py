"""Running the real commands in real processes, forked from a server that has done the imports."""

import csv
import json
import multiprocessing
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch

ROOT = Path(__file__).parents[1]
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    ["pplightning.runs.training", "pplightning.runs.cli", "torch._dynamo"]
)

QUIET = ("report=false", "trainer.precision=32-true")
SHORT = ("trainer.limit_train_batches=3", "trainer.limit_val_batches=1", "data.batch_size=16")
# The demo's two stages, and a supervised classifier, each in well under a second.
TWO_STAGES = (*SHORT, "pretrain.max_epochs=2", "trainer.max_epochs=2", "pretrain.batch_size=16")
TWO_STAGES += ("latent_dim=4", "model.head.hidden=[16]", "inference.steps=1", "data.val_size=40")
SUPERVISED = ("experiment=supervised_mnist", "data=mnist_sample", *SHORT, "trainer.max_epochs=2")
SUPERVISED += ("latent_dim=8", "model.head.hidden=[16]", "data.val_size=40")
PREDICTIVE = ("experiment=predictive_mnist", "data=mnist_sample", "units=24", "data.batch_size=64")
PREDICTIVE += ("pretrain.batch_size=64", "stages=[[16],[32],[32]]", "score=[]", "report=false")
PCN = ("data=mnist_sample", "data.batch_size=32", "data.val_size=40", "data.flip=false", *QUIET)
PCN += ("trainer.max_epochs=1", "score=[]")


def _with_environment(env, function, *arguments):
    os.environ.update(env)
    return function(*arguments)


def apart(function, *arguments, env):
    """What the function returns in a process of its own, with these variables set."""
    with ProcessPoolExecutor(1, _CONTEXT) as pool:
        return pool.submit(_with_environment, env, function, *arguments).result()


def _child(kind, arguments, cwd, environment, log, own_server):
    os.setsid()
    if not own_server:
        # A command's jobs and ranks fork from it, which saves a second server the same imports.
        multiprocessing.set_start_method("fork", force=True)
        multiprocessing.set_start_method = lambda *_, **__: None
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update({name: value for name, value in environment.items() if value is not None})
    with Path(log).open("w") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    sys.argv = [f"{kind}.py", *arguments]
    from pplightning.runs import cli

    getattr(cli, kind)()


class Command:
    def __init__(self, kind, *arguments, cwd, env=None, own_server=False):
        handle, self.log = tempfile.mkstemp(suffix=".log", dir=Path(cwd).parent)
        os.close(handle)
        environment = os.environ | (env or {})
        given = kind, [str(a) for a in arguments], cwd, environment, self.log, own_server
        self.process = _CONTEXT.Process(target=_child, args=given)
        self.process.start()

    @property
    def output(self):
        return Path(self.log).read_text()

    def wait(self):
        self.process.join(100)
        if self.process.is_alive():
            os.killpg(self.process.pid, 9)
            raise AssertionError(f"The command hung:\n{self.output}")
        return self.process.exitcode

    def succeeds(self):
        assert self.wait() == 0, self.output
        return self.output

    def fails(self, *causes):
        """It ends non-zero, with a short message that names the cause."""
        assert self.wait() not in (0, None), self.output
        assert "Traceback" not in self.output, self.output
        for cause in causes:
            assert cause in self.output, self.output
        return self.output

    def until(self, condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert self.process.is_alive() and time.monotonic() < deadline, self.output
            time.sleep(0.005)
        return self


def train(folder, *arguments, **options):
    return Command("train", *arguments, f"hydra.run.dir={folder}", cwd=folder.parent, **options)


def infer(folder, *arguments, **options):
    return Command("infer", *arguments, f"hydra.run.dir={folder}", cwd=folder.parent, **options)


def resume(folder, *arguments, **options):
    return Command("train", f"resume={folder}", *arguments, cwd=folder.parent, **options)


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


def rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def checkpoint(folder, name="last"):
    return torch.load(folder / "checkpoints" / f"{name}.ckpt", weights_only=True)


def assert_same_weights(first, second):
    for name in ("last", "best"):
        ours, theirs = (checkpoint(run, name)["state_dict"] for run in (first, second))
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0)
