from collections import Counter

import numpy as np
import pytest

from pplightning import InputError
from pplightning.data.selection import held_out
from pplightning.data.split import Split
from pplightning.data.vision import MNISTSample


def test_a_share_validates_each_class_and_leaves_it_something_to_train_on():
    labels = np.repeat(list("abcd"), [40, 4, 2, 1])
    pool = Split.numbered(np.zeros(47), labels)
    assert Counter(labels[held_out(pool, 0.15)]) == {"a": 6, "b": 1}
    assert Counter(labels[~held_out(pool, 0.99)]) == dict.fromkeys("abcd", 1)
    assert held_out(Split.numbered(pool.x, None), 0.15).sum() == 7


@pytest.mark.parametrize("size", [-1, -0.1, 1.0, 1.5, 6000])
def test_a_validation_size_that_makes_no_sense_is_refused(size):
    with pytest.raises(InputError, match=r"data\.val_size"):
        _ = MNISTSample(val_size=size).train


def test_one_class_needs_no_list_and_is_all_that_validates():
    data = MNISTSample(classes=5, val_size=0.1)
    assert data.classes.tolist() == [5]
    assert sum(len(y) for _, y in data.val_dataloader()) == (data.val.labels == 5).sum()
    with pytest.raises(InputError, match="names 'circle'"):
        _ = MNISTSample(classes="circle").train
