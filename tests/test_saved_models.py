"""Models that an earlier release saved must open, and predict as they did. Never rewrite them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import shorttext_jax
from shorttext_jax.runs.migration import FORMAT

SAVED = Path(__file__).parent / "saved"


@pytest.mark.parametrize(
    "folder", sorted(SAVED.glob("*/*/")), ids=lambda f: f"{f.parent.name}/{f.name}"
)
def test_it_predicts_as_it_did(folder):
    record = json.loads((folder.parent / "expected.json").read_text())
    found = shorttext_jax.load(folder).predict_proba(pd.DataFrame(record["rows"]))
    expected = record["log_probabilities"][folder.name]
    np.testing.assert_allclose(found, np.exp(expected), atol=1e-4)
    np.testing.assert_allclose(np.log(found), expected, atol=0.01)


def test_every_model_has_a_fixture_in_the_current_format(name):
    assert (SAVED / f"format_{FORMAT}" / name / "model.json").exists()
