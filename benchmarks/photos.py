"""Few-shot images and photographs beside their peers: python benchmarks/photos.py [PART ...]

It reads the data folder's images/: NAME_{train,test}.npz of usps, coil20 and traffic_signs;
hand_signs/ and tiles/, each with train/ and test/ and a folder a class; and Omniglot's all_runs.zip
and images_background_small1.zip in omniglot/.
"""

import io
import sys
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from functools import cache, partial
from statistics import fmean
from typing import Any

import numpy as np
import torch
from measuring import brief, medians, publish, spread
from PIL import Image
from scipy.spatial import KDTree
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier
from torch.nn import functional

from pplightning import ExpertClassifier
from pplightning.data.download import data_root
from pplightning.data.vision import CIFAR10, MNIST
from pplightning.inputs.images import ImageInputs
from pplightning.methods.fewshot.kinds import fit_experts
from pplightning.networks.backbone import Backbone

SEEDS = range(5)
FOLDER = data_root() / "images"
SETS = {
    "CIFAR-10": "cifar10",
    "Hand signs": "hand_signs",
    "Traffic signs": "traffic_signs",
    "COIL-20": "coil20",
    "USPS": "usps",
}
Labelled = tuple[Any, np.ndarray]


def folder(name: str, split: str) -> Labelled:
    paths = sorted((FOLDER / name / split).glob("*/*"))
    return [np.asarray(Image.open(p)) for p in paths], np.array([p.parent.name for p in paths])


@cache
def read(name: str, split: str) -> Labelled:
    if name in ("cifar10", "mnist"):
        data = (CIFAR10 if name == "cifar10" else MNIST)(val_size=0)
        found = data.train if split == "train" else data.test
        some = np.s_[:] if split == "train" else np.s_[:300] if name == "cifar10" else np.s_[::4]
        return found.x[some], found.labels[some]
    if (FOLDER / name).is_dir():
        x, y = folder(name, split)
        return np.stack(x), y
    with np.load(FOLDER / f"{name}_{split}.npz") as arrays:
        return arrays["x"], arrays["y"]


def drawn(y: np.ndarray, shots: int, seed: int) -> np.ndarray:
    random = np.random.default_rng(seed)
    return np.concatenate(
        [random.permutation(np.flatnonzero(y == c))[:shots] for c in np.unique(y)]
    )


def nonsense(like: np.ndarray) -> np.ndarray:
    """Five blank images and five of noise."""
    blank = np.linspace(0, 255, 5).reshape(-1, *[1] * like.ndim) + 0 * like
    return np.concatenate([blank, np.random.default_rng(0).integers(0, 256, blank.shape)]).astype(
        "u1"
    )


backbone = cache(Backbone.pretrained)


def at_224(images: Sequence[np.ndarray]) -> Iterator[Any]:
    """The backbone's tokens, as its authors use it."""
    for image in images:
        pixels = torch.tensor(np.atleast_3d(image)).permute(2, 0, 1)[None].expand(-1, 3, -1, -1)
        pixels = functional.interpolate(pixels / 255, (224, 224), mode="bicubic", antialias=True)
        yield backbone()(pixels.clamp(0, 1))


def gists(images: Sequence[np.ndarray]) -> np.ndarray:
    return torch.cat([tokens.gist for tokens in at_224(images)]).numpy()


def photographs() -> None:
    """Also without each term, and what is flagged. The backbone sees each test image once."""
    terms, found = ("template", "gist", "layout"), {}
    for label, name in SETS.items():
        (x, y), (queries, truth) = read(name, "train"), read(name, "test")
        theirs, chunks, found[label] = gists(queries), None, []
        for seed in SEEDS:
            some = drawn(y, 4, seed)
            model = ExpertClassifier("photos").fit(x[some], y[some]).model_
            chunks = chunks or list(model.observe(queries))
            readouts = [model.read(chunk) for chunk in chunks]
            answers = [torch.cat([readout.probabilities for readout in readouts])]
            for term in terms:
                less = model.using(precisions=model.inference.precisions | {term: 0})
                answers.append(torch.cat([less.read(c, False).probabilities for c in chunks]))
            peer = LogisticRegression(max_iter=1000).fit(gists(x[some]), y[some])
            found[label].append(
                [
                    *(np.mean(model.classes[p.argmax(1).numpy()] == truth) for p in answers),
                    peer.score(theirs, truth),
                    ExpertClassifier("images").fit(x[some], y[some]).score(queries, truth),
                    torch.cat([readout.unknown for readout in readouts]).float().mean().item(),
                    model.is_unknown(nonsense(x[0])).mean(),
                ]
            )
    found["**Mean**"] = np.mean(list(found.values()), 0).tolist()

    def table(name: str, columns: dict[str, int]) -> None:
        rows = [
            [k, *(spread([r[i] for r in v]) for i in columns.values())] for k, v in found.items()
        ]
        publish(name, ["4 examples a class", *columns], rows)

    table("photographs", {"`photos`": 0, "Logistic regression": 4, "`images`": 5})
    table("photo terms", {"All terms": 0, **{f"No {t}": i for i, t in enumerate(terms, 1)}})
    table("photo unknowns", {"Test images flagged, %": 6, "Blank and noise flagged, %": 7})


def defects() -> None:
    good, _ = folder("tiles", "train")
    x, kinds = folder("tiles", "test")
    # Every third test tile of each kind served to develop the method.
    scored = np.concatenate([np.delete(np.flatnonzero(kinds == k), np.s_[::3]) for k in set(kinds)])
    x, flawed = [x[number] for number in scored], kinds[scored] != "good"

    def patches(images: Sequence[np.ndarray]) -> torch.Tensor:
        found = torch.cat([tokens.patches for tokens in at_224(images)])
        return functional.normalize(found.flatten(1, 2), dim=2)

    theirs, bank, results = patches(x), patches(good), []
    for seed in SEEDS:
        some = drawn(np.zeros(len(good)), 16, seed)
        row = []
        for kind in ("photos", "images"):
            model = ExpertClassifier(kind).fit([good[number] for number in some], ["good"] * 16)
            readout = model.model_.classify(x)
            flags = readout.unknown.numpy()
            row += [
                roc_auc_score(flawed, readout.unknown_score),
                flags[flawed].mean(),
                flags[~flawed].mean(),
            ]
        worst = [-(one @ bank[some].flatten(0, 1).T).amax(1).min() for one in theirs]
        results.append([*row, roc_auc_score(flawed, worst)])
    c = list(zip(*results, strict=True))
    publish(
        "defects",
        ["16 good tiles", "AUROC", "Defective flagged, %", "Good flagged, %"],
        [
            ["`photos`", spread(c[0], 1, 3), spread(c[1]), spread(c[2])],
            ["The worst patch's nearest neighbour, at 224 × 224", spread(c[6], 1, 3), "", ""],
            ["`images`", spread(c[3], 1, 3), spread(c[4]), spread(c[5])],
        ],
    )


def picture(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    return np.asarray(Image.open(io.BytesIO(archive.read(name))).convert("L"))


def hausdorff(examples: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Omniglot's own baseline: the nearest example by the modified Hausdorff distance."""

    def trees(images: np.ndarray) -> list[KDTree]:
        return [KDTree(ink - ink.mean(0)) for ink in (np.argwhere(one < 128) for one in images)]

    known = trees(examples)
    distances = [
        [max(a.query(b.data)[0].mean(), b.query(a.data)[0].mean()) for b in known]
        for a in trees(queries)
    ]
    return np.argmin(distances, 1)


def symbols() -> None:
    (x, y), (queries, truth), rows = read("mnist", "train"), read("mnist", "test"), []
    for shots in (1, 4, 16, len(y)):
        scores = []
        for some in (drawn(y, shots, seed) for seed in (SEEDS if shots < len(y) else [0])):
            nearest = KNeighborsClassifier(1).fit(x[some].reshape(len(some), -1) / 255, y[some])
            ours = ExpertClassifier("images").fit(x[some], y[some]).score(queries, truth)
            scores.append([ours, nearest.score(queries.reshape(len(truth), -1) / 255, truth)])
        label = f"MNIST, {shots} a class" if shots < len(y) else "MNIST, all"
        rows.append([label, *map(spread, zip(*scores, strict=True))])
    runs, scores = zipfile.ZipFile(FOLDER / "omniglot" / "all_runs.zip"), []
    for run in range(1, 21):
        names = runs.read(f"run{run:02}/class_labels.txt").decode().split()
        tests, examples = (np.stack([picture(runs, n) for n in names[i::2]]) for i in (0, 1))
        # The files list each test image with its example: shuffle, so that no tie is won by order.
        order = np.random.default_rng(run).permutation(20)
        ours = ExpertClassifier("images").fit(examples[order], np.arange(20))
        answers = ours.predict(tests), hausdorff(examples[order], tests)
        scores.append([np.mean(order[answer] == np.arange(20)) for answer in answers])
    rows.append(["Omniglot's 20 runs", *(spread([mean]) for mean in np.mean(scores, 0))])
    publish("symbols", ["Examples", "`images`", "Nearest neighbour"], rows)


def ablation() -> None:
    """On training images, and on runs made of Omniglot's background alphabets."""
    x, y = read("mnist", "train")
    digits = [
        (x[some], y[some], x[rest], y[rest])
        for some, rest in ((drawn(y[:50_000], 4, s), np.s_[50_000 + s :: 50]) for s in SEEDS)
    ]
    (x, y), hands = read("hand_signs", "train"), []
    for some in (drawn(y, 4, seed) for seed in SEEDS):
        hands.append((x[some], y[some], np.delete(x, some, 0), np.delete(y, some)))
    archive, letters = zipfile.ZipFile(FOLDER / "omniglot" / "images_background_small1.zip"), []
    names = sorted(
        name for name in archive.namelist() if name.endswith(".png") and "__" not in name
    )
    for alphabet in sorted({name.split("/")[-3] for name in names}):
        own = [picture(archive, name) for name in names if f"/{alphabet}/" in name][:400]
        by_hand = np.stack(own).reshape(20, 20, 105, 105).swapaxes(0, 1)
        letters += [
            (by_hand[i], np.arange(20), by_hand[i + 1], np.arange(20)) for i in range(0, 12, 2)
        ]

    def accuracy(tasks: list[Any], settings: dict[str, Any]) -> str:
        models = (fit_experts(ImageInputs.fitted(t[0]), t[0], t[1], settings) for t in tasks)
        return spread(
            [fmean(np.mean(m.predict(t[2]) == t[3]) for m, t in zip(models, tasks, strict=True))]
        )

    variants = {
        "The default": {},
        "Not cut out": {"framed": False},
        "No warp": {"warp": 0},
        "No bank: start unwarped": {"bank": 1},
        "No steps: the bank alone": {"steps": 0},
        "No edge maps": {"edges": 0},
        "No extra cost of gathered errors": {"gathering": 0},
    }
    rows = [[k, *(accuracy(t, v) for t in (digits, letters, hands))] for k, v in variants.items()]
    header = ["`images`", "MNIST, 4 examples", "Omniglot, 1 example", "Hand signs, 4 examples"]
    publish("symbol ablation", header, rows)


def speed() -> None:
    (x, y), rows = read("hand_signs", "train"), []
    some, model = drawn(y, 4, 0), ExpertClassifier("photos")
    for width, height in ((100, 100), (640, 480)):
        photos = np.stack([Image.fromarray(one).resize((width, height)) for one in x[some]])
        fit = partial(model.fit, photos, y[some])
        (fitting,) = medians(fit, repeats=2)
        ours, theirs = medians(partial(model.predict, photos), partial(gists, photos), repeats=3)
        rates = (f"{len(photos) / seconds:.0f}" for seconds in (ours, theirs))
        rows.append([f"{width} × {height} pixels", *rates, brief(fitting)])
    header = ["Photographs", "`photos`, a second", "The backbone alone at 224, a second"]
    publish("photo speed", [*header, "Fit 10 classes of 4"], rows)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Only .* of the held-out")
    parts = {part.__name__: part for part in (photographs, defects, symbols, ablation, speed)}
    with torch.no_grad():
        for chosen in sys.argv[1:] or parts:
            parts[chosen]()
