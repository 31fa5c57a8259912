"""Write made-up gestures to try the few-shot classifier on: gestures.csv, new.csv and more.csv."""

import numpy as np
import pandas as pd

PATHS = {
    "circle": lambda t: (np.cos(2 * np.pi * t), np.sin(2 * np.pi * t)),
    "eight": lambda t: (np.sin(2 * np.pi * t), np.sin(4 * np.pi * t)),
    "swipe": lambda t: (2 * t - 1, 0.3 * np.sin(np.pi * t)),
    "zigzag": lambda t: (1 - 2 * t, np.abs(6 * t % 2 - 1) * 2 - 1),
}
random = np.random.default_rng(0)


def table(labels: list[str]) -> pd.DataFrame:
    """Each gesture has a length and a pace of its own, and a little noise."""
    gestures = []
    for number, label in enumerate(labels):
        t = np.linspace(0, 1, random.integers(40, 70)) ** random.uniform(0.75, 1.3)
        x, y = PATHS[label](t) + random.normal(0, 0.05, (2, len(t)))
        columns = {"id": f"g{number}", "label": label, "time": np.arange(len(t)) / 50}
        gestures.append(pd.DataFrame(columns | {"x": x, "y": y}))
    return pd.concat(gestures).round(3)


table(["circle", "eight", "swipe"] * 4).to_csv("gestures.csv", index=False)
table(["zigzag"] * 4).to_csv("more.csv", index=False)
new = table(["eight", "circle", "zigzag"]).drop(columns="label")
new.loc[(new["id"] == "g1") & new["time"].between(0.3, 0.55), ["x", "y"]] = np.nan
new.to_csv("new.csv", index=False)
