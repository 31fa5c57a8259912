import sys

import huggingface_hub
import pytest
import torch

from pplightning.errors import InputError
from pplightning.networks import backbone
from pplightning.networks.backbone import Backbone
from tests.backbones import tiny_weights


@pytest.fixture
def empty_cache(monkeypatch):
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)


def test_tokens_are_timms_own_at_any_shape(tmp_path):
    net = Backbone.pretrained(tiny_weights(tmp_path)).float()
    images = torch.rand(2, 3, 42, 70, generator=torch.Generator().manual_seed(0))
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    last, (first,) = net.transformer.forward_intermediates(
        (images - mean) / deviation, [0], norm=True
    )
    tokens = net(images)
    torch.testing.assert_close(tokens.gist, last[:, 0])
    torch.testing.assert_close(tokens.patches, first.permute(0, 2, 3, 1))
    assert not any(weight.requires_grad for weight in net.parameters())


def test_the_download_is_announced_and_pinned(empty_cache, monkeypatch, tmp_path, capsys):
    asked = []

    def fetch(repository, name, revision, token):
        asked.append((name, len(revision), token))
        assert repository in capsys.readouterr().err
        return tiny_weights(tmp_path)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", fetch)
    assert Backbone.pretrained().spec == {"width": 32, "depth": 2, "grid": 4}
    assert asked == [("model.safetensors", 40, False)]


def test_a_failed_download_says_what_to_do(empty_cache, monkeypatch):
    def fail(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", fail)
    with pytest.raises(InputError, match="weights=FILE"):
        backbone.download()


def test_pickled_weights_are_refused(tmp_path):
    torch.save({"pos_embed": torch.zeros(1, 17, 32)}, tmp_path / "model.bin")
    with pytest.raises(InputError, match="not a safetensors file"):
        Backbone.pretrained(str(tmp_path / "model.bin"))


def test_a_missing_extra_is_answered_with_its_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "timm.models.vision_transformer", None)
    with pytest.raises(InputError, match=r"pip install .pplightning\[photos\]"):
        Backbone()
