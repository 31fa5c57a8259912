import pytest
import torch

from tests.pretend_device import DEVICE, PretendDevice


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda x: x[1:] + torch.ones(2), "mixes devices"),
        (lambda x: torch.ones(3)[x.long()], "mixes devices"),
        (lambda x: x.double(), "float64"),
        (lambda x: (2 * x).numpy(), "NumPy"),
    ],
)
def test_it_objects_to_what_a_gpu_would(fault, cause):
    with PretendDevice(), pytest.raises(AssertionError, match=cause):
        fault(torch.ones(3, device=DEVICE))


def test_it_counts_syncs_and_uploads():
    with PretendDevice() as pretend:
        x = torch.ones(3).to(DEVICE)
        assert x.sum() > 0 and x[x > 0].cpu().device.type == "cpu" and not x.is_cpu
    assert +pretend.counts == {"uploads": 1, "syncs": 3}
