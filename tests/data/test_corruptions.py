import pytest
import torch

from pplightning.data.corruptions import NAMES, SEVERITIES, corrupt


@pytest.mark.parametrize("name", NAMES)
def test_damage_is_seeded_stays_in_range_and_grows_with_severity(digits, name):
    images, state = torch.tensor(digits[0][:100, None] / 255).float(), torch.get_rng_state()
    levels = [corrupt(images, name, severity) for severity in SEVERITIES]
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.equal(corrupt(images, name, 1), levels[0])
    assert all(level.min() >= 0 and level.max() <= 1 for level in levels)
    distances = [(level - images).abs().mean().item() for level in levels]
    assert 0 < distances[0] < distances[1] < distances[2]
