import json

import pytest


@pytest.mark.slow
def test_a_restarted_run_of_format_3_keeps_its_rule_of_splitting(launch, train_flags, tmp_path):
    flags, path = train_flags("pacs_plus", tmp_path), tmp_path / "run.json"
    assert launch("train", *flags)[0] == 0
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 3}))
    (tmp_path / "metrics.json").unlink()
    assert "Restarting" in launch("train", *flags)[2]
    record = json.loads(path.read_text())
    assert (record["format"], record["parts_near_copies"]) == (4, True)
