"""Teach five digits from one example each, and draw why a new image gets its class.

The README's picture: python examples/draw_explanations.py docs/images/explanations.png
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import pplightning as pp
from pplightning.data.vision import MNISTSample

DIGITS, ASKED = [0, 2, 3, 5, 8], 3
GREEN, GREY = "#2b8a3e", "#868e96"

data = MNISTSample()
examples = np.stack([data.train.x[data.train.labels == digit][0] for digit in DIGITS])
new = data.test.x[data.test.labels == ASKED][:1]
model = pp.ExpertClassifier("images").fit(examples, DIGITS)
belief = model.explain(new)

order = belief.hypotheses[0].argsort()  # a hypothesis a class
attempts, errors = belief.prediction[0, order, 0], belief.error[0, order, 0].abs()
answer = model.predict(new)[0]

figure = Figure((10.5, 4.6), layout="constrained")
grid = figure.add_gridspec(4, 7, width_ratios=[1.5, 2.1, *[1] * 5], height_ratios=[1, 1, 1, 0.4])


def show(place, image, colours="gray_r", colour="#ced4da", width=1):
    axes = figure.add_subplot(place, xticks=[], yticks=[])
    axes.imshow(np.squeeze(image), colours, vmin=0, vmax=1, interpolation="bicubic")
    axes.spines[:].set(color=colour, linewidth=width)
    return axes


def write(place, text, x=0.5, **style):
    axes = figure.add_subplot(place)
    axes.axis("off")
    axes.text(x, 0.5, text, **{"size": 13, "ha": "center", "va": "center"} | style)


show(grid[:3, 0], new[0] / 255).set_title("Which digit\nis this?", size=15, weight="bold")
steps = (
    "1. Each class is taught\none example,",
    "2. bends it to look\nlike the new image,",
    "3. and is left\nwith some error.",
    "4. The least error wins.",
)
for row, step in enumerate(steps):
    write(grid[row, 1], step, x=0.12, ha="left")
for column, digit in enumerate(DIGITS):
    frame = (GREEN, 3) if digit == answer else ()
    show(grid[0, column + 2], examples[column] / 255, "gray_r", *frame)
    show(grid[1, column + 2], attempts[column], "gray_r", *frame)
    show(grid[2, column + 2], errors[column], "Reds", *frame)
    style = {"color": GREEN, "weight": "bold"} if frame else {"color": GREY}
    write(grid[3, column + 2], f"“{digit}”\n{belief.probabilities[0, column]:.0%} likely", **style)
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "explanations.png", dpi=100)
