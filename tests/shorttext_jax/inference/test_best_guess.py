"""The likeliest class of a row whose label is withheld."""

import io

import numpy as np
import pandas as pd
import pytest

from shorttext_jax.data.dataset import Query
from shorttext_jax.inference.labeller import Choice, Labeller

TEXTS = ["soup bread", "soup rocket", "the", "zzz"]


def test_predict_writes_it_last_and_only_with_a_threshold(launch, trained, tmp_path):
    pd.DataFrame({"text": TEXTS, "url": "u"}).to_csv(tmp_path / "new.csv", index=False)
    flags = f"--workdir={trained('student')}", f"--data={tmp_path}/new.csv", "--output=-"
    plain, sure = (
        pd.read_csv(io.StringIO(launch("predict", *flags, "--keep_columns=url", *more)[1]))
        for more in (["--top_k=2"], ["--top_k=2", "--threshold=0.6"])
    )
    assert list(sure) == [*plain, "best_guess"]
    assert 0 < sure.label.count() < len(TEXTS)
    assert sure.best_guess.tolist() == plain.label.tolist()


@pytest.mark.parametrize("several", [True, False], ids=["several labels", "backing off"])
def test_it_has_its_own_probability_where_that_of_the_label_differs(several, fit, rows):
    paths = {"food": "home > food", "sport": "home > sport", "space": "away > space"}
    labels = [[name] for name in rows.label] if several else rows.label.map(paths)
    model = fit("student", labels=labels)._model
    choice = Choice(top_k=2) if several else Choice(threshold=0.6, back_off=True)
    table, _ = Labeller.of(model, choice).table(Query(TEXTS))
    chances = model.probabilities(Query(TEXTS))
    assert table["best_guess"].to_pylist() == [model.classes[c] for c in chances.argmax(axis=1)]
    assert not table["label"][-1].as_py()
    np.testing.assert_allclose(table["best_guess_probability"], chances.max(axis=1), rtol=1e-5)
