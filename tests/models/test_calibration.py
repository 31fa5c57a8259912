import numpy as np
import pytest
import torch

import pplightning
from pplightning.models.calibration import Calibration, fitted_sharpness
from tests.commands import metrics


def test_the_sharpness_that_made_the_labels_is_found():
    random = torch.Generator().manual_seed(0)
    logits = torch.randn(4000, 5, generator=random)
    labels = torch.multinomial((2.5 * logits).softmax(1), 1, generator=random)[:, 0]
    assert fitted_sharpness(logits.softmax(1), labels) == pytest.approx(2.5, rel=0.08)
    sharpened = Calibration(2.5).sharpened(logits.softmax(1))
    torch.testing.assert_close(sharpened, (2.5 * logits).softmax(1))


def test_a_run_stores_a_calibrated_head(demo_run, digits):
    model, (x, y) = pplightning.load(demo_run), digits
    answers = model.using(steps=0).predict_proba(x)
    assert abs(answers.max(1).mean() - np.mean(answers.argmax(1) == y)) < 0.03
    assert metrics(demo_run)["test/calibration_error"] < 0.05 and model.calibration.sharpness > 1


def test_the_unknown_score_of_rows_compares_with_one_level_for_the_whole_image(digits):
    shape = {"part": "row_inputs", "shape": [1, 28, 28]}
    model, x = pplightning.LSTMExperts(shape, 3).predictor.using(steps=0), digits[0][:4]
    belief = model.explain(x)
    expected = belief.best(belief.error).square().mean((1, 2)).numpy() / (x / 255).var((1, 2))
    np.testing.assert_allclose(model.unknown_score(x), expected, rtol=1e-3)
