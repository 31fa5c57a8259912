"""Finding the gestures in a continuous signal. docs/spotting.md describes the method.

A take is one recorded example, with some rest before and after its gesture. A window is a stretch
of the signal that may hold a gesture, and its cost says how badly the examples explain it.

    experts.py     `spot` and `stream`, as a model of sequences offers them
    stream.py      proposes windows as the signal arrives, and decides between them
    spotter.py     learns from the takes and the background which costs mean a gesture
    templates.py   the cost of a window under each example
    metric.py      describes a window by its shape, size and level
    kernels.py     the compiled loops
    settings.py    the constants
"""
