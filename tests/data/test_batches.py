import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from pplightning.data.batches import Batches, TrainingBatches


@given(st.integers(1, 30), st.integers(1, 9), st.integers(1, 4))
def test_ranks_share_out_every_sample_once_in_as_many_steps(count, size, ranks):
    x = torch.arange(count)
    shards = [list(Batches(x, x, size, rank, ranks)) for rank in range(ranks)]
    assert {len(shard) for shard in shards} == {len(Batches(x, x, size))}
    assert torch.cat([y for shard in shards for _, y in shard]).sort().values.tolist() == x.tolist()


def test_the_order_depends_on_seed_and_epoch_alone():
    def order(seed, epoch):
        x = torch.arange(20)
        batches = TrainingBatches(x, x, 5, seed=seed, epoch=lambda: epoch)
        return torch.cat([y for _, y in batches]).tolist()

    assert order(0, 0) == order(0, 0) != order(0, 1) != order(1, 0)
    assert sorted(order(0, 3)) == list(range(20))


def test_flips_alternate_and_shifts_are_crops_of_the_padded_image():
    images = torch.rand(6, 2, 5, 7)

    def epoch(number, **settings):
        ((x, y),) = TrainingBatches(images, torch.arange(6), 6, epoch=lambda: number, **settings)
        return x[y.argsort()]

    assert torch.equal(epoch(0, flip=True), epoch(1, flip=True).flip(3))
    padded = functional.pad(images, (1, 1, 1, 1), mode="replicate")
    shifted = epoch(0, shift=1)
    for source, image in zip(padded, shifted, strict=True):
        crops = [source[:, r : r + 5, c : c + 7] for r in range(3) for c in range(3)]
        assert any(torch.equal(crop, image) for crop in crops)
    assert not torch.equal(shifted, images)
