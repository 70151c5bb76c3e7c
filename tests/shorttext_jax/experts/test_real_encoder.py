"""The default model with the real English encoder, which guards the stack's constants.

The rows are the summary lines of SciPy's and NumPy's functions, and the classes are subpackages.
"""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import shorttext_jax
from launch.docstrings import docstring_tables
from shorttext_jax.encoders.choice import ENGLISH

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::shorttext_jax.InputWarning")]


def test_with_few_labels_it_beats_a_tuned_logistic_regression_and_is_calibrated():
    rows = docstring_tables()[0].to_pandas().drop_duplicates("text").sample(frac=1, random_state=0)
    test, rows = rows[:400], rows[400:1200]
    model, found = shorttext_jax.create("pacs_plus", encoder=ENGLISH), []
    for seed in range(3):
        labelled = rows.sample(frac=1, random_state=seed).groupby("label").head(5)
        model.fit(rows.text, labelled.label.reindex(rows.index))
        chances = model.predict_proba(test.text)
        # The last columns of `transform` are the encoder's vector.
        known, asked = (model.transform(part.text)[:, -384:] for part in (labelled, test))
        peers = [LogisticRegression(C=c).fit(known, labelled.label) for c in (1, 10, 100, 1000)]
        found.append(
            [
                model.score(test.text, test.label),
                max(peer.score(asked, test.label) for peer in peers),
                chances.max(axis=1).mean(),
                log_loss(test.label, chances),
                min(log_loss(test.label, peer.predict_proba(asked)) for peer in peers),
            ]
        )
    accuracy, peer_accuracy, confidence, loss, peer_loss = np.mean(found, axis=0)
    assert accuracy > peer_accuracy + 0.01
    assert loss < peer_loss
    assert abs(confidence - accuracy) < 0.1
