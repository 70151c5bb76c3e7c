import json

import numpy as np
import pytest

from gcn_jax import GRGCNClassifier
from shorttext_jax import InputError

pytestmark = pytest.mark.filterwarnings("ignore::shorttext_jax.InputWarning")


@pytest.fixture
def fit(rows, edges, small):
    def run(table=rows, links=None, more=None, **settings):
        links = {"edges": edges} if links is None else links
        model = GRGCNClassifier(**small["gr_gcn"] | settings)
        return model.fit(table, table.label, split=table.split, **links, **more or {})

    return run


def test_lambda_zero_is_the_plain_gcn_and_a_large_one_ties_joined_labels(fit, rows, tmp_path):
    plain = fit(graph_regularization=0, more={"workdir": tmp_path})
    no_label_edges = fit(graph_regularization=1.0, label_threshold=0.9999999)
    np.testing.assert_allclose(
        plain.predict_proba(rows), no_label_edges.predict_proba(rows), atol=1e-4
    )
    first = json.loads((tmp_path / "history.jsonl").read_text().splitlines()[0])
    assert first["loss"] == first["class_loss"]

    paths = rows.label.map({"food": "A > food", "space": "A > space", "sport": "B > sport"})
    tied = fit(graph_regularization=1.0, label_graph="taxonomy", more={"taxonomy": paths})

    def gaps(model):
        logits = np.log(model.predict_proba(rows))
        return np.abs(logits[:, 1:] - logits[:, :1]).mean(axis=0)

    assert gaps(tied)[0] < gaps(plain)[0] / 5
    assert gaps(tied)[0] < gaps(tied)[1] / 2


def test_the_graph_classifies_rows_whose_text_says_nothing(fit, rows):
    mute = rows.assign(text=rows.text.where(rows.split != "test", "the"))
    log = rows.assign(item=rows.label)[["id", "item"]]
    assert fit(mute).metrics_["test"]["accuracy"] == 1
    assert fit(mute, {"interactions": log}).metrics_["test"]["accuracy"] == 1
    assert fit(mute, {}).metrics_["test"]["accuracy"] == pytest.approx(1 / 3)


def test_a_taxonomy_label_graph_needs_paths(fit):
    with pytest.raises(InputError, match="Pass them as taxonomy"):
        fit(label_graph="taxonomy")
