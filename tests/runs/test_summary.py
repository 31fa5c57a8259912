from pplightning.files import write_json
from pplightning.runs.summary import summarise


def test_a_sweeps_table_shows_the_diagnostics_that_its_runs_have(tmp_path, capsys):
    for seed, cosine in enumerate((0.7, 0.9)):
        record = {"overrides": [f"seed={seed}"], "status": "finished", "error": None}
        write_json(tmp_path / f"{seed}/job.json", record)
        write_json(tmp_path / f"{seed}/metrics.json", {"test/accuracy": 1, "train/cosine": cosine})
        write_json(tmp_path / f"{seed}/run.json", {})
    assert summarise(tmp_path) == 0
    table = capsys.readouterr().out
    assert "train cosine" in table and "0.8 ± 0.1414" in table and "disequilibrium" not in table
