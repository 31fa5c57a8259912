import torch
from hypothesis import given
from hypothesis import strategies as st

from pplightning.inference.belief import gathered


@given(st.lists(st.integers(1, 9), min_size=1, max_size=12))
def test_gathering_chunks_of_any_sizes_gives_the_whole(sizes):
    whole = torch.arange(2.0 * sum(sizes)).view(-1, 2)
    found = gathered({"x": x, "odd": x[:, 0] % 4 > 0, "none": None} for x in whole.split(sizes))
    assert found["x"].equal(whole) and found["odd"].equal(whole[:, 0] % 4 > 0)
    assert found["none"] is None
