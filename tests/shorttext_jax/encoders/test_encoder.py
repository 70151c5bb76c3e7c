"""Covers `pretrained.py` too, through `BertEncoder.fetch` on tiny random models in folders."""

import concurrent.futures
import json
import os
import pickle
import shutil
import subprocess
import sys
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy
import transformers

import shorttext_jax
from shorttext_jax.encoders import bert_encoder, flax_bert, subwords
from shorttext_jax.encoders.bert_encoder import BertEncoder
from shorttext_jax.encoders.stored_bert import StoredBert
from shorttext_jax.util.errors import InputError
from shorttext_jax.util.vectors import unit_length
from tests.tiny_bert import CONFIG, WIDTH, WORDS, random_weights, write_json, write_model

TEXTS = ["red toy cars", "", "Café", "car red " * 30, "zebra toy"]


def write_modules(folder, pooling, *more):
    modules = [
        {"type": f"sentence_transformers.models.{name}", "path": name * (name != "Transformer")}
        for name in ("Transformer", "Pooling", *more)
    ]
    write_json(folder / "modules.json", modules)
    write_json(folder / "Pooling" / "config.json", pooling)


@pytest.fixture
def folder(tmp_path):
    return write_model(tmp_path / "bert")


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    folder = write_model(tmp_path_factory.mktemp("bert"))
    fetched = BertEncoder.fetch(str(folder))
    shutil.rmtree(folder)
    return fetched


def test_a_vector_does_not_depend_on_padding_batch_or_chunk(encoder, monkeypatch):
    alone = np.concatenate([encoder.embed([text]) for text in TEXTS])
    assert len(np.unique(alone, axis=0)) == len(TEXTS)
    monkeypatch.setattr(subwords, "_TEXTS_PER_CHUNK", 128)
    np.testing.assert_allclose(encoder.embed(TEXTS * 40), np.tile(alone, (40, 1)), atol=1e-5)
    with monkeypatch.context() as patch:  # as on a GPU, where Flax embeds many texts
        patch.setattr(bert_encoder, "has_accelerator", lambda: True)
        patch.setattr(flax_bert, "by_backend", lambda cpu, accelerator: accelerator)
        patch.setattr(StoredBert, "embed_tokens", None)
        np.testing.assert_allclose(encoder.embed(TEXTS * 300), np.tile(alone, (300, 1)), atol=1e-5)


def test_in_8_bits_a_vector_is_close_and_owes_nothing_to_its_batch(encoder):
    rounded, exact = encoder.with_weights({}, int8=True), unit_length(encoder.embed(TEXTS))
    vectors = rounded.embed(TEXTS * 20)
    cosines = np.sum(unit_length(vectors[: len(TEXTS)]) * exact, axis=1)
    assert cosines.min() > 0.99 and cosines.max() < 1 - 1e-6
    alone = np.concatenate([rounded.embed([text]) for text in TEXTS])
    np.testing.assert_allclose(vectors, np.tile(alone, (20, 1)), atol=1e-6)


@pytest.mark.parametrize("texts", [[], [""], ["\ud83d", "\0", " "]])
def test_odd_texts_give_finite_vectors(encoder, texts):
    vectors = encoder.embed(texts)
    assert vectors.shape == (len(texts), encoder.width) == (len(texts), WIDTH)
    assert vectors.dtype == np.float32
    assert np.isfinite(vectors).all()


def test_threads_share_an_encoder(encoder):
    batches = [TEXTS[start:] for start in range(4)] * 4
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for texts, vectors in zip(batches, pool.map(encoder.embed, batches), strict=True):
            np.testing.assert_array_equal(vectors, encoder.embed(texts))


def test_sentence_settings_are_honoured_and_survive_parts(folder, encoder):
    write_modules(folder, {"pooling_mode": "mean"}, "Normalize")
    write_json(folder / "tokenizer_config.json", {"do_lower_case": False})
    write_json(folder / "sentence_bert_config.json", {"max_seq_length": 4, "do_lower_case": True})
    restored = BertEncoder.from_parts(BertEncoder.fetch(str(folder)).parts())
    expected = encoder.embed(["red toy"])
    np.testing.assert_allclose(
        restored.embed(["RED toy car"]), expected / np.linalg.norm(expected), atol=1e-5
    )


def test_saved_parts_embed_without_jax_transformers_or_pickle(encoder, tmp_path):
    np.savez(tmp_path / "parts.npz", **encoder.parts())
    script = f"""
import sys
heavy = "transformers huggingface_hub torch jax flax optax sklearn ml_dtypes"
sys.modules.update(dict.fromkeys(heavy.split()))
import numpy as np
from shorttext_jax.encoders.encoder import Encoder
encoder = Encoder.from_parts(np.load(sys.argv[1] + "/parts.npz", allow_pickle=False))
np.save(sys.argv[1] + "/vectors.npy", encoder.embed({TEXTS!a} * 300)[:5])
"""
    environment = os.environ | {"JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True, env=environment)
    np.testing.assert_allclose(np.load(tmp_path / "vectors.npy"), encoder.embed(TEXTS), atol=1e-5)


def test_reads_the_original_names_and_bfloat16(folder, encoder):
    weights = {"cls.predictions.bias": np.zeros(len(WORDS), np.float32)}
    for name, array in random_weights().items():
        name = name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")
        weights[f"bert.{name}"] = array.astype(jnp.bfloat16)
    safetensors.numpy.save_file(weights, folder / "model.safetensors")
    np.testing.assert_allclose(
        BertEncoder.fetch(str(folder)).embed(TEXTS), encoder.embed(TEXTS), atol=0.05
    )


def assert_refused(source, reason):
    with pytest.raises(InputError, match=f"{reason}.*--encoder=none"):
        BertEncoder.fetch(str(source))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"model_type": "electra"}, "model_type, 'electra'"),
        ({"position_embedding_type": "relative_key"}, "relative_key"),
        ({"hidden_act": "mish"}, "mish"),
        ({"is_decoder": True}, "is_decoder"),
        ({"auto_map": {"AutoModel": "custom.Model"}}, "own code"),
        ({"num_hidden_layers": 3}, "lack encoder.layer.2"),
        ({"intermediate_size": 8}, "does not match"),
        ({"vocab_size": 6}, "does not match"),
    ],
)
def test_refuses_a_network_that_it_would_run_wrongly(folder, change, reason):
    write_json(folder / "config.json", CONFIG | change)
    assert_refused(folder, reason)


def test_refuses_other_poolings_and_modules(folder):
    write_modules(folder, {"pooling_mode_lasttoken": True, "pooling_mode_mean_tokens": True})
    assert_refused(folder, "pooling")
    write_modules(folder, {"pooling_mode_mean_tokens": True}, "LayerNorm")
    assert_refused(folder, "LayerNorm")


@pytest.mark.parametrize("name", ["config.json", "vocab.txt", "model.safetensors"])
def test_names_a_missing_file(folder, name):
    (folder / name).unlink()
    assert_refused(folder, name)


@pytest.mark.parametrize("name", ["config.json", "model.safetensors"])
def test_refuses_a_damaged_file(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:50])
    assert_refused(folder, "could not be read")


def test_refuses_a_missing_folder(tmp_path):
    assert_refused(tmp_path / "absent", "no such folder")


@pytest.fixture
def hub(folder, tmp_path, monkeypatch):
    """Serves `folder` as every name's newest commit. `failing` names cannot be downloaded."""
    import huggingface_hub

    state = types.SimpleNamespace(newest="a" * 40, failing=set(), snapshots=tmp_path / "snapshots")
    shutil.copytree(folder, state.snapshots / state.newest)

    def download(_, name, revision=None):
        if name in state.failing:
            raise huggingface_hub.errors.LocalEntryNotFoundError("offline")
        if not (path := state.snapshots / (revision or state.newest) / name).exists():
            raise huggingface_hub.errors.EntryNotFoundError(name)
        return str(path)

    def tokenizer(pretrained_model_name_or_path, revision=None, **_):
        return original(state.snapshots / (revision or state.newest))

    original = transformers.AutoTokenizer.from_pretrained
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(transformers.AutoTokenizer, "from_pretrained", tokenizer)
    return state


@pytest.mark.parametrize("name", ["config.json", "modules.json", "tokenizer_config.json"])
def test_a_failed_download_is_not_an_absent_file(name, hub):
    assert BertEncoder.fetch("someone/bert").config.pooling == "mean"
    hub.failing.add(name)
    assert_refused("someone/bert", f"{name} could not be downloaded")


def change_weights(folder):
    weights = {name: 2 * array for name, array in random_weights().items()}
    safetensors.numpy.save_file(weights, folder / "model.safetensors")


def test_a_resume_keeps_its_revision_of_the_encoder(hub, launch, train_flags, tmp_path):
    flags = train_flags("pacs_plus", tmp_path / "run", encoder="someone/bert")
    assert launch("train", *flags)[0] == 0
    first = (tmp_path / "run/model/model.json").read_text()
    assert json.loads((tmp_path / "run/run.json").read_text())["encoder"]["revision"] == "a" * 40
    assert json.loads(first)["config"]["encoder"] == "someone/bert"
    change_weights(shutil.copytree(hub.snapshots / hub.newest, hub.snapshots / ("b" * 40)))
    hub.newest = "b" * 40
    assert launch("train", *flags)[0] == 0
    assert (tmp_path / "run/model/model.json").read_text() == first


@pytest.mark.parametrize("name", ["pacs_plus", "gr_gcn_plus"])
def test_a_changed_folder_cannot_resume_and_is_not_needed_to_continue(
    name, folder, launch, train_flags, tmp_path
):
    flags = train_flags(name, tmp_path / "run", encoder=folder)
    assert launch("train", *flags)[0] == 0
    change_weights(folder)
    status, _, messages = launch("train", *flags)
    assert (status, "the files of the encoder" in messages) == (2, True)
    shutil.rmtree(folder)
    more = f"--workdir={tmp_path}/next", f"--init_from={tmp_path}/run"
    assert launch("train", *flags, *more)[0] == 0


def test_it_knows_words_but_not_strings_of_tiny_pieces(encoder):
    assert list(map(encoder.knows, ["red", "zebra", "cars"])) == [True, False, False]


@pytest.mark.filterwarnings("ignore::shorttext_jax.InputWarning")
@pytest.mark.parametrize("name", ["pacs_plus", "gr_gcn_plus"])
def test_a_saved_model_holds_its_encoder(name, fit, folder, rows, tmp_path):
    model = fit(name, settings={"encoder": str(folder)})
    model.save(tmp_path / "run")
    shutil.rmtree(folder)
    loaded = shorttext_jax.load(tmp_path / "run")
    np.testing.assert_allclose(
        loaded.predict_proba(rows[120:]), model.predict_proba(rows[120:]), atol=1e-4
    )
    assert loaded.transform(TEXTS).shape == (len(TEXTS), model.embedding_size + WIDTH)
    assert model.metrics_["test"]["accuracy"] > 0.9


def test_a_missing_encoder_is_refused_before_the_folder_is_made(launch, train_flags, tmp_path):
    flags = train_flags("pacs_plus", tmp_path / "run", encoder=tmp_path / "none such")
    status, _, messages = launch("train", *flags)
    assert (status, "--encoder=none" in messages, list(tmp_path.iterdir())) == (2, True, [])


def test_8_bits_are_saved_with_a_model_unless_they_turn_the_vectors(fit, bert, monkeypatch):
    def rounds(bits):
        model = fit("pacs_plus", settings={"encoder": bert, "encoder_bits": bits})
        return pickle.loads(pickle.dumps(model))._model.scorer.pretrained().config.int8

    assert (rounds(0), rounds(8)) == (False, jax.default_backend() == "cpu")
    monkeypatch.setattr("shorttext_jax.encoders.onnx_bert._LARGEST_WEIGHT", 1)
    assert not rounds(8)
