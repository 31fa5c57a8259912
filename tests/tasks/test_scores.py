import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchmetrics.functional import classification as reference

from pplightning.tasks.scores import calibration_error, confusion


@given(st.integers(0, 999), st.integers(1, 200), st.integers(2, 12))
def test_the_scores_are_those_of_torchmetrics(seed, count, classes):
    torch.manual_seed(seed)
    probabilities = (2 * torch.randn(count, classes)).softmax(1)
    targets = torch.randint(classes, (count,))
    arrays, tensors = (probabilities.numpy(), targets.numpy()), (probabilities, targets, classes)
    assert (confusion(*arrays) == reference.multiclass_confusion_matrix(*tensors).numpy()).all()
    expected = reference.multiclass_calibration_error(*tensors).item()
    assert calibration_error(*arrays) == pytest.approx(expected, abs=1e-5)
