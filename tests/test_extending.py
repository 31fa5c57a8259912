"""A method that lives outside the package gets everything that ours get."""

import pplightning
from tests.commands import ROOT, infer, metrics, rows, train


def test_a_new_method_trains_saves_loads_and_explains(tmp_path, digits):
    own = ("--config-dir", ROOT / "examples/conf", "experiment=vae_per_class")
    short = ("trainer.max_epochs=3", "model.inference.steps=2", "data.val_size=100")
    train(run := tmp_path / "run", *own, *short).succeeds()
    assert metrics(run)["test/accuracy"] > 0.8
    figures = {path.name for path in (run / "figures").iterdir()}
    assert {"confusion.png", "experts.png", "accounts.png", "fit.gif"} <= figures

    plugin = "plugins=[examples.vae_per_class]"
    infer(tmp_path / "out", f"model={run}", plugin, "task=explain", "report=false").succeeds()
    best = rows(tmp_path / "out/explain.csv")[0]
    assert best["expert"] == str(digits[1][0]) and {"F_input", "F_code_prior"} <= set(best)

    import examples.vae_per_class  # noqa: F401

    assert (pplightning.load(run).predict(digits[0][:50]) == digits[1][:50]).mean() > 0.8
