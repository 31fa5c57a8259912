"""What speed.py times."""

from typing import NamedTuple


class Case(NamedTuple):
    """A method of a trained model, and the kind of input that `workloads.samples` makes for it."""

    run: str
    inputs: str
    method: str = "predict"
    everywhere: bool = False  # through infer.py and the server, as well as from Python

    @property
    def label(self) -> str:
        how = "" if self.method == "predict" else f", `{self.method}`"
        return f"`{self.run}`{how}" + ", damaged" * self.inputs.startswith("damaged")


CASES = (
    Case("experts_characters", "characters", everywhere=True),
    Case("experts_characters", "characters", "explain"),
    Case("experts_characters", "recording", "spot"),
    Case("experts_mnist", "mnist", everywhere=True),
    Case("photos", "photos", everywhere=True),
    Case("predictive_mnist", "mnist"),
    Case("predictive_mnist", "damaged_mnist", everywhere=True),
    Case("predictive_cifar", "cifar", everywhere=True),
    Case("predictive_cifar", "damaged_cifar"),
    Case("predictive_dinov2", "damaged_cifar", everywhere=True),
    Case("pcn_mnist", "mnist"),
    Case("pcn_cifar", "cifar"),
    Case("pcn_bidirectional", "mnist", everywhere=True),
    Case("latent_mnist", "mnist", everywhere=True),
    Case("latent_cifar", "cifar"),
    Case("latent_cifar", "cifar", "encode"),
    Case("latent_cifar", "cifar", "sample"),
    Case("egem_characters", "characters", everywhere=True),
    Case("egem_mnist", "mnist"),
    Case("vgg16_cifar", "cifar", everywhere=True),
    Case("supervised_cifar", "cifar"),
    Case("lstm_characters", "characters"),
    Case("nearest_mnist", "mnist"),
)

# The settings of the runs that are not named after an experiment.
SETTINGS = {
    "photos": "experiment=experts data=photos data.train={photos}",
    "predictive_dinov2": "experiment=predictive_cifar reader=dinov2 ++model.views=40",
}

# The run, the task, what its size counts, and the smaller of the two sizes.
TASKS = (
    ("experts_characters", "task=explain input={characters}", None, 1),
    ("experts_characters", "task=restore input={gaps}", "sequences", 100),
    ("experts_characters", "task=spot input={recording}", "gestures", 30),
    ("photos", "task=explain input={photos}", None, 1),
    ("predictive_mnist", "task=explain input={damaged_mnist}", None, 1),
    ("predictive_mnist", "task=robustness samples={size}", "images a cell", 2),
    ("pcn_bidirectional", "task=explain", None, 1),
    ("latent_cifar", "task=morph source=car target=plane steps={size}", "steps", 30),
    ("latent_cifar", "task=restore steps={size}", "steps", 10),
    ("latent_cifar", "task=sample samples={size}", "images", 1000),
    ("latent_cifar", "task=latents input={cifar}", "images", 1000),
    ("egem_characters", "task=explain input={characters}", None, 1),
)

# Fits on files: what they hold, further settings, and the numbers of examples.
FITS = (
    ("characters", "", (20, 100, 10_000)),
    ("mnist", "", (10, 100, 10_000)),
    ("photos", "data=photos", (10, 100)),
)

# The name, the settings, and a sequence's steps or an image's side: as usual, and for ten times
# the values.
GROWING = (
    ("`experts`, sequences", "experiment=experts data=sequences", (100, 1000)),
    ("`experts`, images", "experiment=experts data=images", (28, 88)),
    ("`experts`, photographs", "experiment=experts data=photos", (112, 350)),
    ("`predictive`", "experiment=predictive data=images", (32, 100)),
    ("`pcn_mnist`", "experiment=pcn_mnist data=images", (28, 88)),
    ("`pcn_bidirectional`", "experiment=pcn_bidirectional data=images", (28, 88)),
    ("`latent`", "experiment=latent data=images", (28, 88)),
    ("`egem`", "experiment=egem data=sequences", (100, 1000)),
    ("`vgg16`", "experiment=vgg16 data=images", (32, 100)),
)
