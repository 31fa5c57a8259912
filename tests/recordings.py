"""Made-up recordings whose gestures are known by construction."""

import numpy as np

from pplightning.models.events import matches


def recording(takes, labels, rest=60, seed=0):
    """The takes with rests between them, which stay where the take before ended."""
    random, parts, truth, now = np.random.default_rng(seed), [], [], 0
    for label, take in zip(labels, takes, strict=True):
        parts += [take, take[:, -1:] + random.normal(0, 0.02, (len(take), rest))]
        if label:
            truth.append((str(label), now, now + take.shape[1]))
        now += take.shape[1] + rest
    return np.concatenate(parts, 1), truth


def all_right(events, truth):
    return len(events) == len(truth) == len(matches(events, truth))
