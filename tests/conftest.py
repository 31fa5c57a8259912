import os
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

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

from tests import commands, signals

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
    return trained(
        "demo",
        "pretrain.max_epochs=3",
        "trainer.max_epochs=4",
        "inference.steps=2",
        "show.1.samples=2",
        "second_look.start.codes=48",
    )


@pytest.fixture(scope="session")
def supervised_run(trained):
    return trained("supervised", *commands.SUPERVISED, *commands.QUIET)


@pytest.fixture(scope="session")
def digits():
    """The bundled test images and their labels."""
    with np.load(commands.ROOT / "src/pplightning/data/mnist_sample.npz") as arrays:
        return arrays["test_x"], arrays["test_y"]


@pytest.fixture
def mirror(tmp_path):
    """A folder served on loopback, and its address."""
    (served := tmp_path / "served").mkdir()
    handler = partial(SimpleHTTPRequestHandler, directory=served)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield served, f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture(scope="session")
def characters_root(tmp_path_factory):
    root = tmp_path_factory.mktemp("characters")
    signals.write_characters(root / "CharacterTrajectories" / "mixoutALL_shifted.mat")
    return root


@pytest.fixture(scope="session")
def egem_run(trained, characters_root):
    settings = (f"data.root={characters_root}", "data.val_size=4", "data.shots=2")
    return trained("egem", "experiment=egem_characters", *settings, "trainer.max_epochs=2")


@pytest.fixture(scope="session")
def experts_run(trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gestures")
    for name, seed in (("train", 0), ("test", 1)):
        (folder / f"{name}.csv").write_text(signals.long_csv(*signals.gestures(4, seed)))
    files = (f"data.train={folder / 'train.csv'}", f"data.test={folder / 'test.csv'}")
    return trained("experts", "experiment=experts", "data=sequences", *files)


@pytest.fixture(scope="session")
def objects_run(trained):
    return trained("objects", *commands.PREDICTIVE, "pretrain.max_epochs=8", "trainer.max_epochs=2")


@pytest.fixture(scope="session")
def scenes_run(trained):
    short = ("pretrain.max_epochs=1", "trainer.max_epochs=1", "trainer.limit_train_batches=10")
    return trained("scenes", *commands.PREDICTIVE, "world=scenes", *short)


@pytest.fixture(scope="session")
def pcn_run(trained):
    return trained("pcn", "experiment=pcn_cifar", *commands.PCN, "model.network.stages=[[4],[8]]")


@pytest.fixture(scope="session")
def bidirectional_run(trained):
    small = ("model.network.hidden=[64,32]", "model.down.hidden=[32,64]", "trainer.max_epochs=4")
    small += ("model.optimizer.rate=0.01",)
    return trained("bidirectional", "experiment=pcn_bidirectional", *commands.PCN, *small)


def pytest_addoption(parser):
    parser.addoption(
        "--device", default="cpu", help="Where the conformance suites run their models."
    )


@pytest.fixture(scope="session")
def device(request):
    return request.config.getoption("--device")
