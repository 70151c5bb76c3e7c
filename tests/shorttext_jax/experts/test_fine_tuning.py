import json

import jax
import numpy as np
import pytest

import shorttext_jax
from shorttext_jax.encoders.bert_encoder import BertEncoder
from shorttext_jax.training.batching import Buckets
from shorttext_jax.util.storage import read_parts, ungroup


@pytest.fixture(autouse=True)
def as_on_many_rows(monkeypatch):
    monkeypatch.setattr("shorttext_jax.experts.plan.FEW_LABELS", 0)


def changed_modules(folder, bert):
    saved = ungroup("features/encoder/weights", read_parts(folder / "model/arrays.npz"))
    start = BertEncoder.fetch(bert).weights
    assert saved.keys() == start.keys()
    return {name.split("/")[0] for name in start if (saved[name] != start[name]).any()}


def test_the_top_layer_alone_is_trained_and_the_run_resumes(
    launch, train_flags, bert, rows, tmp_path
):
    flags = train_flags("pacs_plus", tmp_path, encoder=bert, fine_tune_layers=1, fine_tune_epochs=2)
    assert launch("train", *flags)[0] == 0
    assert changed_modules(tmp_path, bert) == {"layer_1"}
    history = map(json.loads, (tmp_path / "history.jsonl").read_text().splitlines())
    first, last = (record for record in history if record["stage"] == "fine_tuning")
    assert last["class_loss"] < first["class_loss"]

    found = shorttext_jax.load(tmp_path).predict_proba(rows)
    assert launch("train", *flags)[0] == 0
    np.testing.assert_array_equal(shorttext_jax.load(tmp_path).predict_proba(rows), found)


def test_all_layers_take_in_the_embeddings_and_held_out_rows_meet_the_tuned_encoder(
    fit, bert, rows, tmp_path
):
    settings = {"encoder": bert, "fine_tune_layers": 99, "fine_tune_rate": 0.01}
    model = fit("pacs_plus", settings=settings | {"fine_tune_epochs": 1})
    model.save(tmp_path)
    assert changed_modules(tmp_path, bert) > {"words", "layer_0", "layer_1"}
    loaded = shorttext_jax.load(tmp_path)
    np.testing.assert_allclose(loaded.transform(rows[120:]), model.transform(rows[120:]), atol=1e-5)


def test_a_gpus_longer_padding_trains_the_same_model(fit, bert, rows, monkeypatch):
    table = rows.assign(text=[" ".join([rows.text[0]] * 5), *rows.text[1:]])
    settings = {"encoder": bert, "fine_tune_layers": 1, "fine_tune_epochs": 1, "batch_size": 8}
    found, widths, tokens = {}, {"cpu": set(), "gpu": set()}, Buckets.tokens

    def recorded(*arguments, **named):
        padded = tokens(*arguments, **named)
        widths[jax.default_backend()] |= {padded.shape[1]} if named else set()
        return padded

    monkeypatch.setattr(Buckets, "tokens", recorded)
    for backend in widths:
        monkeypatch.setattr(jax, "default_backend", lambda backend=backend: backend)
        found[backend] = fit("pacs_plus", table, settings=settings).transform(table)
    assert len(widths["cpu"]) > 1 and widths["gpu"] == {max(widths["cpu"])}
    np.testing.assert_allclose(found["gpu"], found["cpu"], atol=1e-4)


def test_it_needs_an_encoder(fit):
    with pytest.raises(shorttext_jax.InputError, match="needs an encoder"):
        fit("pacs_plus", settings={"fine_tune_layers": 2})
