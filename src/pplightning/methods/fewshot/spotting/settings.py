"""Spotting's tuned constants. They are the same for every data set."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    # Cutting the gesture out of a take.
    still: float = 0.1  # motion under this share of the take's liveliest is rest
    margin: float = 0.2  # the rest that is kept at each end, as a share of the gesture's length

    # Describing a window.
    deviations: float = 1.4  # the weight of the bins' standard deviations against their means
    steady: float = 0.8  # the share of the deviations' own mean that stays in the shape
    smoothing: float = 0.7  # in bins
    evening: float = 0.6  # 1 would give every channel the same size, and 0 leave them be
    whitening: float = 0.65  # a shape is divided by this power of the examples' covariance
    ridge: float = 0.25  # added to that covariance, whose diagonal averages 1

    # Comparing it with the examples.
    pooling: float = 0.5  # how far an example is moved towards its nearest siblings
    size: float = 0.15  # the precisions of the priors on a window's size, level and length
    level: float = 0.2
    length: float = 0.2
    shifted: float = 0.15  # the most that it costs to be far from the levels of all examples
    reach: float = 0.6  # how much shorter or longer than an example a window may be, as a logarithm
    smallest: float = 3.5  # movement this many times smaller than any example's is rest

    # Telling gestures from other movement.
    leniency: float = 0.8  # the limit lies this far from the examples' costs to random movement's
    ceiling: float = 1.2  # the highest limit
    room: float = 1.2  # the limit stays this many times above the examples' costs
    decoys: int = 24  # windows of the background that are kept to compete with the examples

    # Deciding.
    shared: float = 0.3  # two windows that share more of the shorter one are the same movement
    wait: float = 0.1  # a better window is awaited for this share of a candidate's length
    wait_in_motion: float = 0.35  # the same, while the signal keeps moving
    calm: float = 0.4  # motion under this share of the window's mean has stopped
    patience: float = 1.3  # how much more a beginning's merit counts than a whole gesture's
    sharpness: float = 8.0  # the greatest s, where a class's probability goes as its cost to the −s
    sure: float = 0.97  # under this probability the classifier is asked too


SETTINGS = Settings()
