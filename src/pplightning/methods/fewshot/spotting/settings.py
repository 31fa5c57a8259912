"""Spotting's tuned constants. They are the same for every data set."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    still: float = 0.1  # motion under this share of a take's liveliest is rest
    margin: float = 0.2  # of a gesture's length: the rest that is kept at each of its ends
    deviations: float = 1.4  # the weight of the bins' standard deviations against their means
    covariance: float = 0.7  # the examples' own share in the covariance of the noise
    size: float = 0.15  # the precisions of the priors on a window's size, level and length
    level: float = 0.2
    length: float = 0.2
    smallest: float = 3.5  # movement this many times smaller than any example's is rest
    leniency: float = 0.7  # where the limit lies, from the examples' costs to random movement's
    ceiling: float = 1.3  # the highest limit
    room: float = 1.2  # background leaves the limit this many times most examples' costs
    decoys: int = 24  # windows of the background that are kept to compete with the examples
    wait: float = 0.15  # of a window's length: how long a better one is awaited
    patience: float = 2.0  # how much more a beginning's merit counts than a whole gesture's
    sharpness: float = 8.0  # a class's probability goes as its cost to the minus this
    sure: float = 0.98  # under this probability the classifier is asked too


SETTINGS = Settings()
