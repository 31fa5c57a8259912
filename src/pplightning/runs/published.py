"""The papers' test accuracies, for runs that follow their protocols."""

from pplightning.registry import Spec

# de Haer 2021, by experiment and data set, then by latent size where that matters.
_THESIS: dict[tuple[str, str], dict[int | None, float]] = {
    ("latent_mnist", "mnist"): {128: 0.9863, 8: 0.9588},
    ("latent_cifar", "cifar10"): {128: 0.5671},
    ("supervised_cifar", "cifar10"): {128: 0.6881},
    ("vgg16_mnist", "mnist"): {None: 0.9943},
    ("vgg16_cifar", "cifar10"): {None: 0.8423},
}
# Hobbhahn, Butz, Fabi and Otte 2020, Table 1: four clustered and four random examples a class.
_TABLE_1 = {
    "mnist": {
        "egem without noise": (0.834, 0.525),
        "egem": (0.874, 0.595),
        "lstm": (0.645, 0.480),
        "nearest": (0.873, 0.586),
    },
    "characters": {
        "egem without noise": (0.791, 0.771),
        "egem": (0.889, 0.834),
        "lstm": (0.620, 0.575),
        "nearest": (0.927, 0.828),
    },
}
_LSTM_ON_ALL_DATA = {"mnist": 0.990, "characters": 0.978}


def published(config: Spec) -> dict[str, float]:
    accuracy = _accuracy(config)
    return {} if accuracy is None else {"test/accuracy": accuracy}


def _accuracy(config: Spec) -> float | None:
    data, model, method = config["data"], config["model"], config["name"].split("_")[0]
    if data.get("classes") or config.get("finetune"):
        return None
    if data.get("shots") is None:
        if method == "lstm":
            return _LSTM_ON_ALL_DATA.get(data["part"])
        return _THESIS.get((config["name"], data["part"]), {}).get(config.get("latent_dim"))
    if method == "egem" and not (model.get("input_noise") or model.get("output_noise")):
        method = "egem without noise"
    cells = _TABLE_1.get(data["part"], {}).get(method)
    return cells[data["selection"] == "random"] if cells and data["shots"] == 4 else None
