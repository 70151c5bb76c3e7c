"""Tiny random models of each family, against sentence-transformers itself."""

import importlib.util
import json
import shutil

import numpy as np
import pytest
import tokenizers
import transformers

import shorttext_jax
from shorttext_jax.encoders import bert_encoder
from shorttext_jax.encoders.bert_encoder import BertEncoder
from shorttext_jax.encoders.encoder import Encoder, fetch_encoder
from shorttext_jax.encoders.flax_bert import pooled
from shorttext_jax.encoders.sentence_encoder import SentenceEncoder
from shorttext_jax.util.errors import InputError
from tests.tiny_bert import WORDS

pytestmark = pytest.mark.filterwarnings("ignore::shorttext_jax.InputWarning")

TEXTS = ["red toy car", "", "RED cafe", "car red toy " * 70, "zebra toy"]
SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
SIZES |= {"intermediate_size": 24, "max_position_embeddings": 160, "initializer_range": 0.4}


def write_family(folder, family, *, head=False, limit=150, **saving):
    import torch

    words = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", "query", ":", *WORDS[5:]]
    backend = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({word: n for n, word in enumerate(words)}, "[UNK]")
    )
    backend.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    backend.post_processor = tokenizers.processors.BertProcessing(("[SEP]", 2), ("[CLS]", 0))
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, pad_token="[PAD]", unk_token="[UNK]", model_max_length=limit
    ).save_pretrained(folder)
    sizes = SIZES | {"vocab_size": len(words), "pad_token_id": 1}
    if family == "distilbert":
        sizes["hidden_dim"] = sizes.pop("intermediate_size")
    if family == "modernbert":
        sizes |= {"bos_token_id": 0, "cls_token_id": 0, "eos_token_id": 2, "sep_token_id": 2}
    torch.manual_seed(0)
    kind = transformers.AutoModelForMaskedLM if head else transformers.AutoModel
    model = kind.from_config(transformers.AutoConfig.for_model(family, **sizes))
    with torch.no_grad():  # biases start at zero, which would hide one that is left out
        for weights in model.parameters():
            weights += 0.1 * torch.randn_like(weights)
    model.save_pretrained(folder, **saving)
    return str(folder)


def library():
    import sentence_transformers

    return sentence_transformers


def with_modules(folder, pooling, dense=(), normalize=False, include_prompt=True, **settings):
    import torch
    from sentence_transformers.sentence_transformer import modules

    source = write_family(folder / "base", "bert")
    steps = [
        modules.Transformer(source, max_seq_length=9),
        modules.Pooling(16, pooling, include_prompt),
    ]
    width = steps[1].get_embedding_dimension()
    for number, name in enumerate(dense):
        steps.append(modules.Dense(width, width := 7, not number, getattr(torch.nn, name)()))
    steps += [modules.Normalize()] * normalize
    library().SentenceTransformer(modules=steps, **settings).save(str(folder / "model"))
    return str(folder / "model")


def assert_matches(source, kind, prompt=""):
    spaced = f"{prompt} " if prompt else None
    expected = library().SentenceTransformer(source).encode(TEXTS, prompt=spaced)
    encoder = fetch_encoder(source, prompt)
    shutil.rmtree(source)
    restored = Encoder.from_parts(encoder.parts())
    assert (type(restored), restored.width) == (kind, expected.shape[1])
    np.testing.assert_allclose(restored.embed(TEXTS), expected, atol=1e-4)
    if kind is BertEncoder:  # which ONNX Runtime has just run. Flax trains it, and exports pad.
        tokens = restored.tokenize(TEXTS)
        tokens = tokens.padded(np.arange(len(TEXTS)), tokens.lengths.max()).astype(np.int64)
        found = pooled(restored.config, restored.weights, tokens)
        np.testing.assert_allclose(found, expected, atol=1e-4)
        inputs = {"input_ids": tokens.clip(min=0), "attention_mask": (tokens >= 0).astype(np.int64)}
        np.testing.assert_allclose(restored._session.run(None, inputs)[0], expected, atol=1e-4)
    if subwords := restored.subwords():
        assert len(subwords.pieces) == len(subwords.vectors)


@pytest.mark.parametrize("head", [False, True])
@pytest.mark.parametrize("family", ["bert", "roberta", "xlm-roberta", "distilbert", "mpnet"])
def test_each_family_matches_and_shards_are_joined(family, head, tmp_path):
    source = write_family(tmp_path, family, head=head, max_shard_size="5KB" if head else "1GB")
    assert (tmp_path / "model.safetensors").exists() != head
    assert_matches(source, BertEncoder)


PROMPTS = {"prompts": {"search": "query: "}, "default_prompt_name": "search"}


@pytest.mark.parametrize(
    ("settings", "prompt", "kind"),
    [
        ({"pooling": "cls", "dense": ["Tanh"], "normalize": True}, "", BertEncoder),
        ({"pooling": ("mean", "max"), "dense": ["GELU", "Identity"]}, "", BertEncoder),
        ({"pooling": "mean", **PROMPTS}, "", BertEncoder),
        ({"pooling": "mean", **PROMPTS}, "toy:", BertEncoder),
        ({"pooling": "mean", "include_prompt": False, **PROMPTS}, "toy:", SentenceEncoder),
        ({"pooling": "weightedmean", "dense": ["Sigmoid"], **PROMPTS}, "", SentenceEncoder),
    ],
)
def test_what_a_model_says_of_itself_is_honoured(settings, prompt, kind, tmp_path):
    assert_matches(with_modules(tmp_path, **settings), kind, prompt)


@pytest.mark.parametrize(
    ("file", "change", "kind"),
    [
        ("sentence_roberta_config.json", {"max_seq_length": 5}, BertEncoder),
        (
            "sentence_bert_config.json",
            {"processing_kwargs": {"text": {"max_length": 4}}},
            SentenceEncoder,
        ),
        ("tokenizer_config.json", {"truncation_side": "left"}, SentenceEncoder),
    ],
)
def test_settings_that_cut_a_text_are_honoured(file, change, kind, tmp_path):
    source = with_modules(tmp_path, "mean")
    before, path = fetch_encoder(source).embed(TEXTS), tmp_path / "model" / file
    if not path.exists():
        path.with_name("sentence_bert_config.json").rename(path)
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    assert abs(fetch_encoder(source).embed(TEXTS) - before).max() > 0.01
    assert_matches(source, kind)


def test_another_architecture_trains_frozen_and_is_saved_whole(fit, rows, tmp_path):
    source = write_family(tmp_path / "modern", "modernbert")
    with pytest.raises(InputError, match="Only the BERT family is fine-tuned"):
        fit("pacs_plus", settings={"encoder": source, "fine_tune_layers": 1})
    model = fit("pacs_plus", settings={"encoder": source})
    model.save(tmp_path / "run")
    assert_matches(source, SentenceEncoder)
    loaded = shorttext_jax.load(tmp_path / "run")
    np.testing.assert_allclose(loaded.predict_proba(rows), model.predict_proba(rows), atol=1e-4)


def test_without_the_extra_the_message_says_what_to_install(tmp_path, monkeypatch):
    source = write_family(tmp_path, "modernbert")
    monkeypatch.setattr(importlib.util, "find_spec", lambda *_: None)
    with pytest.raises(InputError, match=r"'modernbert'.*pip install \"\.\[torch\]\""):
        fetch_encoder(source)


@pytest.mark.parametrize("place", ["config.json", "modules.json", "saved"])
def test_a_models_own_code_is_never_run(place, tmp_path):
    source = with_modules(tmp_path, "lasttoken")
    code = f"open({str(tmp_path / 'ran')!r}, 'w').close()"
    modules = [{"idx": 0, "name": "0", "path": "", "type": "own.Model"}]
    config = {"model_type": "own", "auto_map": {"AutoModel": "own.Model"}}
    content = json.dumps(config if place == "config.json" else modules)
    with pytest.raises(InputError, match="own code"):
        if place == "saved":
            files = {"files/own.py": code, "files/modules.json": content}
            files = {name: np.frombuffer(text.encode(), np.uint8) for name, text in files.items()}
            Encoder.from_parts(fetch_encoder(source).parts() | files)
        (tmp_path / "model/own.py").write_text(code)
        (tmp_path / "model" / place).write_text(content)
        fetch_encoder(source)
    assert not (tmp_path / "ran").exists()


def test_a_large_word_table_takes_8_bits_and_stays_so_in_fine_tuning(fit, tmp_path, monkeypatch):
    source = write_family(tmp_path / "mpnet", "mpnet")
    exact = fetch_encoder(source).embed(TEXTS)
    monkeypatch.setattr(bert_encoder, "_MANY_WORDS", 10)
    compact = fetch_encoder(source)
    assert 0 < abs(compact.embed(TEXTS) - exact).max() < 0.05
    settings = {"encoder": source, "fine_tune_layers": 2, "fine_tune_epochs": 1}
    fit("pacs_plus", settings=settings).save(tmp_path / "run")
    saved = shorttext_jax.load(tmp_path / "run")._model.scorer.features.encoder.weights
    changed = {name.split("/")[0] for name in saved if (saved[name] != compact.weights[name]).any()}
    assert saved["words/embedding"].dtype == np.int8
    assert changed >= {"distances", "layer_0"} and not changed & {"words", "word_scales"}
