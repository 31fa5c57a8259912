import pytest
import torch
from lightning import Trainer
from torch.distributions import Normal, kl_divergence

from pplightning.data.vision import MNISTSample
from pplightning.methods.thesis.training import LatentClassifier, negative_elbo
from pplightning.models import storage
from pplightning.networks.vgg import VGG16
from tests.commands import QUIET, SHORT, checkpoint, metrics, train


@pytest.fixture
def vae(demo_run):
    return storage.restore(storage.read(demo_run / "vae"))


def test_the_loss_is_the_negative_elbo(vae, digits):
    x = torch.tensor(digits[0][:5, None] / 255).float()
    mean, log_variance = vae.posterior(x)
    posterior = Normal(mean, (log_variance / 2).exp())
    torch.manual_seed(0)
    terms = negative_elbo(vae, x, mean, log_variance)
    torch.manual_seed(0)
    likelihood = Normal(vae.decoder(posterior.rsample()), vae.likelihood.variance**0.5)
    torch.testing.assert_close(terms["kl"], kl_divergence(posterior, Normal(0, 1)).sum() / 5)
    torch.testing.assert_close(terms["reconstruction"], -likelihood.log_prob(x).sum() / 5)
    torch.testing.assert_close(terms["loss"], terms["kl"] + terms["reconstruction"])


def test_the_architectures_are_the_papers(vae):
    def shapes(network):
        return [tuple(p.shape) for p in network.parameters() if p.ndim > 1]

    assert shapes(vae.encoder) == [(32, 1, 3, 3), (64, 32, 3, 3), (2 * 32, 7 * 7 * 64)]
    assert shapes(vae.decoder) == [(7 * 7 * 64, 32), (64, 64, 3, 3), (64, 32, 3, 3), (32, 1, 3, 3)]
    vgg = VGG16([3, 32, 32])
    assert [shape[0] for shape in shapes(vgg)] == [64] * 2 + [128] * 2 + [256] * 3 + [512] * 6
    assert vgg(torch.rand(2, 3, 32, 32)).shape == (2, vgg.width) == (2, 512)


@pytest.mark.parametrize("finetune", [False, True])
def test_only_finetuning_moves_the_vae(demo_run, vae, tmp_path, finetune):
    run, settings = tmp_path / "run", (*QUIET, *SHORT, "trainer.max_epochs=1", "score=[]")
    train(run, f"vae={demo_run}", f"finetune={finetune}", *settings).succeeds()
    after = checkpoint(run)["state_dict"]
    same = {torch.equal(v, after[f"predictor.generator.{k}"]) for k, v in vae.state_dict().items()}
    assert same == {not finetune}
    assert ("val/kl" in metrics(run)) == finetune


@pytest.mark.filterwarnings("ignore")
def test_a_frozen_vae_encodes_once_and_lightnings_predict_loop_can_infer(demo_run, vae):
    data = MNISTSample(val_size=5900, batch_size=50)
    inference = storage.read(demo_run)["pplightning"]["model"]["inference"]
    module = LatentClassifier(vae, 10, {"hidden": [8]}, inference)
    encoded = []
    module.predictor.generator.encoder.register_forward_hook(lambda *a: encoded.append(len(a[2])))
    trainer = Trainer(
        accelerator="cpu",
        max_epochs=3,
        limit_val_batches=0,
        limit_predict_batches=1,
        barebones=True,
    )
    trainer.fit(module, module.for_run(data))
    assert sum(encoded) == 100
    (probabilities,) = trainer.predict(module, data)  # runs under inference_mode
    expected = module.predictor.predict_proba(data.test.x[:50])
    torch.testing.assert_close(probabilities, torch.from_numpy(expected))
