import numpy as np
import pytest
import torch

from pplightning.data.dreams import dreamt, field


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("slope", [0.0, 1.0, 2.0])
def test_a_steeper_field_is_smoother_and_each_has_variance_one(slope):
    def neighbours(slope):
        noise = field(torch.zeros(200, 1, 32, 32), 1, (slope, slope))
        torch.testing.assert_close(noise.square().mean((1, 2, 3)), torch.ones(200))
        return (noise[..., 1:] * noise[..., :-1]).mean().item()

    assert neighbours(slope + 0.5) > neighbours(slope)
    assert slope or neighbours(slope) == pytest.approx(0, abs=0.01)  # white noise


@pytest.mark.parametrize("shape", [(1, 28, 28), (3, 17, 40)])
def test_dreams_are_images_that_a_file_could_hold_and_the_originals_stay(shape):
    images = torch.rand(100, *shape)
    before, dreams = images.clone(), dreamt(images, 1.6)
    assert torch.equal(images, before) and dreams.shape == images.shape
    assert dreams.min() >= 0 and dreams.max() <= 1
    torch.testing.assert_close(dreams * 255, (dreams * 255).round())
    assert ((dreams - images).abs().amax((1, 2, 3)) > 1 / 255).float().mean() > 0.9


def test_stronger_dreams_stray_further_but_still_show_their_own_image(digits):
    images = torch.tensor(digits[0][:200, None] / 255).float()
    likeness = [
        np.corrcoef(dreamt(images, strength).flatten(1), images.flatten(1))[:200, 200:]
        for strength in (0.4, 1.6)
    ]
    weak, strong = (np.nanmean(np.diag(matrix)) for matrix in likeness)
    assert weak > strong > np.nanmean(likeness[1]) + 0.2
