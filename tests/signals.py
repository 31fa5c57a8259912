"""Made-up sequences whose classes are known by construction."""

import numpy as np

SHAPES = {
    "circle": lambda t: (np.cos(2 * np.pi * t), np.sin(2 * np.pi * t)),
    "eight": lambda t: (np.sin(2 * np.pi * t), np.sin(4 * np.pi * t)),
    "swipe": lambda t: (2 * t - 1, 0.3 * np.sin(np.pi * t)),
    "zigzag": lambda t: (1 - 2 * t, np.abs(6 * t % 2 - 1) * 2 - 1),
}


def gestures(each, seed=0, names=tuple(SHAPES)):
    """Two channels, of uneven length and pace, with a little noise."""
    random, x = np.random.default_rng(seed), []
    for name in names:
        for _ in range(each):
            t = np.linspace(0, 1, random.integers(40, 70)) ** random.uniform(0.75, 1.3)
            x.append(np.array(SHAPES[name](t)) + random.normal(0, 0.05, (2, len(t))))
    return x, np.repeat(names, each)


def long_csv(x, labels=None):
    lines = ["id,label,time,x,y" if labels is not None else "id,time,x,y"]
    for number, sample in enumerate(x):
        label = [] if labels is None else [labels[number]]
        for step, values in enumerate(sample.T):
            cells = ["" if np.isnan(value) else f"{value:.4f}" for value in values]
            lines.append(",".join([f"s{number}", *label, f"{step / 50:.2f}", *cells]))
    return "\n".join(lines) + "\n"


def write_characters(path, each=12):
    """A file laid out as the official one: velocities and force, padded by letter."""
    from scipy.io import savemat

    x, labels = gestures(each)
    names = list(SHAPES)
    cells = np.empty(len(x), object)
    for i, (sample, label) in enumerate(zip(x, labels, strict=True)):
        moving = np.vstack([sample, np.ones(sample.shape[1])])
        cells[i] = np.pad(moving, ((0, 0), (0, 100 + 10 * names.index(label) - sample.shape[1])))
    consts = {
        "units": "other fields come first",
        "charlabels": np.array([names.index(label) + 1 for label in labels], np.uint8),
        "key": np.array([name[0] for name in names], object),
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    savemat(path, {"mixout": cells, "consts": consts})
