"""Reading a BERT in Hugging Face's layout, from the hub or a folder."""

import dataclasses
import json
import re
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors.numpy
from flax import traverse_util

from shorttext_jax.encoders.families import Family, read_architecture
from shorttext_jax.encoders.hub import (
    Unsupported,
    find,
    load_with_library,
    reading_encoder,
    require,
)
from shorttext_jax.encoders.settings import EncoderConfig
from shorttext_jax.layers.bert import Bert
from shorttext_jax.layers.bert_config import BertConfig
from shorttext_jax.layers.pooling import DENSE_ACTIVATIONS
from shorttext_jax.util.errors import InputError

Weights = dict[str, np.ndarray]

# The keys are the names in sentence-transformers' older configs. It joins them in this order.
_POOLINGS = {"cls_token": "cls", "max_tokens": "max", "mean_tokens": "mean"}
_MODULE_ORDER = re.compile("Transformer Pooling( Dense)*( Normalize)?")
# sentence-transformers reads the first `sentence_NAME_config.json` that it finds.
_SETTINGS_FILES = "bert", "roberta", "distilbert", "camembert", "albert", "xlm-roberta", "xlnet"
_UNDERSTOOD_SETTINGS = "max_seq_length", "do_lower_case", "unpad_inputs"
# Any other setting in that file must be empty, or have the value given here.
_PLAIN_SETTINGS = {
    "modality_config": {"text": {"method": "forward", "method_output_name": "last_hidden_state"}},
    "transformer_task": "feature-extraction",
    "module_output_name": "token_embeddings",
}
_DENSE_DEFAULTS = {"use_residual": False, "module_input_name": "sentence_embedding"}


def read_pretrained(source: str, prompt: str = "") -> tuple[EncoderConfig, str, Weights]:
    """Returns the config, the tokenizer as JSON, and the weights under `Bert`'s names."""
    with reading_encoder(source):
        modules = _read_json(find(source, "modules.json"))
        if not all(module["type"].startswith("sentence_transformers.") for module in modules):
            raise InputError("it needs its publisher's own code, which is never run")
        kinds = [module["type"].rpartition(".")[2] for module in modules]
        if modules and (not _MODULE_ORDER.fullmatch(" ".join(kinds)) or modules[0]["path"]):
            raise Unsupported(f"its modules, {', '.join(kinds)}, do not run in Flax")
        settings = read_settings(source)
        family, bert = read_architecture(settings)
        tokenizer_settings = _read_json(find(source, "tokenizer_config.json"))
        if _truncation_side(source, tokenizer_settings) != "right":
            raise Unsupported("it cuts long texts on the left, which does not run in Flax")
        limit = tokenizer_settings.get("model_max_length")
        config = EncoderConfig(
            bert, int(min(limit or bert.positions, bert.positions)), prompt=prompt
        )
        dense: Weights = {}
        if modules:
            config = _with_sentence_settings(config, source, modules[1]["path"])
            folders = [module["path"] for module in modules if module["type"].endswith(".Dense")]
            activations, dense = _read_dense(source, folders)
            config = dataclasses.replace(
                config, dense=activations, unit_length="Normalize" in kinds
            )
        weights = _read_weights(source, family, bert, family.first_position(settings))
        return config, read_tokenizer(source, bert.vocabulary), weights | dense


def read_settings(source: str) -> dict[str, Any]:
    return _read_json(require(source, "config.json"))


def _read_json(path: Path | None) -> Any:
    return {} if path is None else json.loads(path.read_text(encoding="utf-8"))


def _truncation_side(source: str, tokenizer_settings: dict[str, Any]) -> str:
    """Returns the side on which transformers cuts a long text. Either of two files may say."""
    truncation = _read_json(find(source, "tokenizer.json")).get("truncation") or {}
    return tokenizer_settings.get("truncation_side", truncation.get("direction", "right")).lower()


def _read_sentence_settings(source: str) -> dict[str, Any]:
    """Returns the settings of the Transformer module, unless one of them needs the library."""
    files = (_read_json(find(source, f"sentence_{name}_config.json")) for name in _SETTINGS_FILES)
    settings: dict[str, Any] = next(filter(None, files), {})
    for name, value in settings.items():
        if value and name not in _UNDERSTOOD_SETTINGS and value != _PLAIN_SETTINGS.get(name):
            raise Unsupported(f"its setting {name} does not run in Flax")
    return settings


def _with_sentence_settings(config: EncoderConfig, source: str, folder: str) -> EncoderConfig:
    settings = _read_sentence_settings(source)
    whole = _read_json(find(source, "config_sentence_transformers.json"))
    pooling = _read_json(require(source, f"{folder}/config.json"))
    prompt = config.prompt or whole.get("prompts", {}).get(whole.get("default_prompt_name")) or ""
    older = {key[13:] for key, on in pooling.items() if key.startswith("pooling_mode_") and on}
    modes = pooling.get("pooling_mode") or [
        *(mode for name, mode in _POOLINGS.items() if name in older),
        *older - _POOLINGS.keys(),
    ]
    modes = [modes] if isinstance(modes, str) else modes or ["mean"]
    if not set(modes) <= set(_POOLINGS.values()):
        raise Unsupported(f"its pooling, {'+'.join(modes)!r}, does not run in Flax")
    if prompt and not pooling.get("include_prompt", True):
        raise Unsupported("it pools without its prompt, which does not run in Flax")
    if whole.get("truncate_dim"):
        raise Unsupported("its setting truncate_dim does not run in Flax")
    return dataclasses.replace(
        config,
        max_tokens=min(settings.get("max_seq_length") or config.max_tokens, config.bert.positions),
        pooling="+".join(modes),
        lower_case=settings.get("do_lower_case", False),
        prompt=prompt,
    )


def _read_dense(source: str, folders: list[str]) -> tuple[tuple[str, ...], Weights]:
    activations, weights = [], Weights()
    for index, folder in enumerate(folders):
        settings = _read_json(require(source, f"{folder}/config.json"))
        activations.append(settings.get("activation_function", "Tanh").rpartition(".")[2])
        path = find(source, f"{folder}/model.safetensors")
        usual = all(settings.get(key, value) == value for key, value in _DENSE_DEFAULTS.items())
        if not (path and usual and activations[-1] in DENSE_ACTIVATIONS):
            raise Unsupported(f"its layer {folder} does not run in Flax")
        stored = safetensors.numpy.load_file(path)
        kernel = stored["linear.weight"].T.astype(np.float32)
        bias = stored.get("linear.bias", np.zeros(kernel.shape[1])).astype(np.float32)
        weights |= {f"dense_{index}/kernel": kernel, f"dense_{index}/bias": bias}
    return tuple(activations), weights


def read_tokenizer(source: str, vocabulary: int) -> str:
    """Returns the tokenizer as JSON, in the form that transformers would give it."""
    settings = _read_json(find(source, "tokenizer_config.json"))
    tokenizer = _read_json(find(source, "tokenizer.json"))
    kind = settings.get("tokenizer_class")
    lower_case = (tokenizer.get("normalizer") or {}).get("lowercase")
    uncased_bert = kind == "BertTokenizer" and lower_case and settings.get("do_lower_case")
    # Transformers takes seconds to import, and would not change these two kinds of tokenizer.
    if not (tokenizer and (uncased_bert or kind == "PreTrainedTokenizerFast")):
        import transformers

        built = load_with_library(source, "tokenizer", transformers.AutoTokenizer.from_pretrained)
        # Given no vocabulary file, it builds a tokenizer that knows no word.
        if len(built) <= len(built.all_special_ids):
            raise InputError("it has no tokenizer.json or vocab.txt")
        tokenizer = json.loads(built.backend_tokenizer.to_str())
    added = (token["id"] + 1 for token in tokenizer["added_tokens"])
    if max([len(tokenizer["model"]["vocab"]), *added]) > vocabulary:
        raise InputError("its tokenizer has more tokens than its network")
    return json.dumps(tokenizer, ensure_ascii=False, separators=(",", ":"))


def _weight_files(source: str) -> list[Path]:
    if whole := find(source, "model.safetensors"):
        return [whole]
    if index := _read_json(find(source, "model.safetensors.index.json")):
        return [require(source, name) for name in sorted(set(index["weight_map"].values()))]
    raise Unsupported("it has no model.safetensors")


def _read_weights(source: str, family: Family, bert: BertConfig, first_position: int) -> Weights:
    stored = {}
    for path in _weight_files(source):
        for name, array in safetensors.numpy.load_file(path).items():
            name = name.replace(".gamma", ".weight").replace(".beta", ".bias")
            stored[name.removeprefix(family.prefix)] = array
    if not family.has_segment:
        stored[family.published_name("segment")] = np.zeros((1, bert.width))

    weights = {}
    for name, shape in _parameter_shapes(bert).items():
        published = family.published_name(name)
        if published not in stored:
            raise InputError(f"its weights lack {published}")
        array = stored[published]
        if name.endswith("/kernel"):
            array = array.T
        elif name == "segment":
            array = array[0]
        elif name.startswith("positions/"):
            array = array[first_position:]
        if array.shape != shape:
            raise InputError(f"the shape of {published} does not match its config.json")
        weights[name] = np.ascontiguousarray(array, dtype=np.float32)
    return weights


def _parameter_shapes(bert: BertConfig) -> dict[str, tuple[int, ...]]:
    tokens, mask = np.zeros((1, 1), np.int32), np.ones((1, 1), bool)
    tree = jax.eval_shape(lambda: Bert(bert).init(jax.random.key(0), tokens, mask))["params"]
    return {name: leaf.shape for name, leaf in traverse_util.flatten_dict(tree, sep="/").items()}
