"""PACS on a pretrained model's token vectors. GPT-2, BART and XLNet are tiny and random."""

import importlib.util
import shutil

import numpy as np
import pytest

import shorttext_jax
from shorttext_jax.encoders.token_vectors import TokenVectors, fetch_any
from shorttext_jax.training.workspace import Workspace
from tests.tiny_bert import WIDTH, WORDS, write_json

TEXTS = ["red toy cars", "", "soup", "rocket orbit planet", "goal " * 30]
SIZES = {
    "gpt2": {"n_embd": 16, "n_layer": 1, "n_head": 2, "n_positions": 20},
    "bart": {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1, "max_position_embeddings": 20}
    | {"encoder_ffn_dim": 8, "decoder_ffn_dim": 8},
    "xlnet": {"d_model": 16, "n_layer": 1, "n_head": 2, "d_inner": 8},
}


def test_pacs_learns_from_berts_last_layer_and_keeps_it(fit, bert, rows, tmp_path):
    model = fit("pacs", settings={"encoder": bert})
    assert model.metrics_["test"]["accuracy"] > 0.8
    model.save(tmp_path)
    found = shorttext_jax.load(tmp_path).predict_proba(["", *rows.text])
    np.testing.assert_allclose(found[1:], model.predict_proba(rows), atol=5e-3)


def test_token_vectors_average_to_the_texts_vector_and_stages_keep_their_rows(bert):
    vectors = TokenVectors.fit(bert, TEXTS)
    tokens, batch = vectors.read_in_stages(TEXTS, np.array([0, 3]), 100, Workspace())
    assert tokens.lengths.tolist() == [6, 0, 0, 5, 0]
    states = batch(tokens.padded(np.array(3), 5))["vectors"] / vectors.scale + vectors.mean
    np.testing.assert_allclose(states.mean(axis=0), vectors.encoder.embed(TEXTS)[3], atol=5e-3)
    assert vectors.read(TEXTS, max_length=4).tokens.lengths.tolist() == [4, 2, 3, 4, 4]


@pytest.mark.parametrize("kind", SIZES)
def test_a_pytorch_model_gives_its_last_layer_with_its_folder_gone(kind, bert, tmp_path):
    import torch
    import transformers

    config = transformers.AutoConfig.for_model(kind, vocab_size=len(WORDS), **SIZES[kind])
    model = transformers.AutoModel.from_config(config).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(bert)
    for saved in (model, tokenizer):
        saved.save_pretrained(tmp_path / kind)
    parts = TokenVectors.fit(str(tmp_path / kind), TEXTS).parts()
    shutil.rmtree(tmp_path / kind)
    found = dict(TokenVectors.from_parts(parts).encoder.states(TEXTS))
    with torch.no_grad():
        output = model(tokenizer(TEXTS[0], return_tensors="pt").input_ids)
    expected = output.encoder_last_hidden_state if kind == "bart" else output.last_hidden_state
    np.testing.assert_allclose(found[0], expected[0], atol=1e-5)
    assert found[4].shape == (32 if kind == "xlnet" else 20, WIDTH)


def test_without_pytorch_the_message_says_what_to_do(tmp_path, monkeypatch):
    write_json(tmp_path / "config.json", {"model_type": "gpt2"})
    monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
    with pytest.raises(shorttext_jax.InputError, match=r"pip install torch.*--encoder=none"):
        fetch_any(str(tmp_path))
