import os

# Two test workers share the cores, and nothing here may reach a network or a user's own files.
os.environ.update(
    OMP_NUM_THREADS="1",
    WANDB_MODE="offline",
    WANDB_ERROR_REPORTING="false",
    PYTHONPATH=os.pathsep.join(filter(None, [os.getcwd(), os.environ.get("PYTHONPATH")])),  # noqa: PTH109
)

import numpy as np
import pytest
from filelock import FileLock
from hypothesis import settings

from tests import commands

settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_home(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    for name in ("PPLIGHTNING_DATA", "WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
        os.environ[name] = str(home / name)
    os.environ["NETRC"] = str(home / "netrc")
    for name in ("WANDB_API_KEY", "WANDB_IDENTITY_TOKEN_FILE", "SLURM_JOB_ID"):
        os.environ.pop(name, None)


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """Trains a named run once, for all test workers."""
    base = tmp_path_factory.getbasetemp()
    shared = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "runs"
    shared.mkdir(exist_ok=True)

    def run(name, *arguments):
        with FileLock(shared / f"{name}.lock"):
            if not (shared / name / "metrics.json").exists():
                commands.train(shared / name, *arguments).succeeds()
        return shared / name

    return run


@pytest.fixture(scope="session")
def demo_run(trained):
    """The demo, shortened but still able to read digits."""
    return trained("demo", "pretrain.max_epochs=3", "trainer.max_epochs=4", "inference.steps=2")


@pytest.fixture(scope="session")
def supervised_run(trained):
    return trained("supervised", *commands.SUPERVISED, *commands.QUIET)


@pytest.fixture(scope="session")
def digits():
    """The bundled test images and their labels."""
    with np.load(commands.ROOT / "src/pplightning/data/mnist_sample.npz") as arrays:
        return arrays["test_x"], arrays["test_y"]
