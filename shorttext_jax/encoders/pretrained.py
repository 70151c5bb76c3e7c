"""Reading a BERT in Hugging Face's layout, from the hub or a folder, into our own terms."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import traverse_util

from shorttext_jax.encoders.hub import find, pretrained_arguments, reading_encoder, require
from shorttext_jax.layers.bert import ACTIVATIONS, Bert, BertConfig
from shorttext_jax.util.errors import InputError

_POOLINGS = {"cls": "cls", "cls_token": "cls", "mean": "mean", "mean_tokens": "mean"}
_LAYER_MODULES = {
    "query": "attention.self.query",
    "key": "attention.self.key",
    "value": "attention.self.value",
    "attention_output": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "expand": "intermediate.dense",
    "contract": "output.dense",
    "output_norm": "output.LayerNorm",
}
_EMBEDDING_MODULES = {
    "words": "word_embeddings",
    "positions": "position_embeddings",
    "segment": "token_type_embeddings",
    "embedding_norm": "LayerNorm",
}


@dataclasses.dataclass(frozen=True)
class EncoderConfig:
    """A network, and how its publisher turns a text into one vector with it."""

    bert: BertConfig
    max_tokens: int
    pooling: str = "mean"  # or "cls"
    unit_length: bool = False
    lower_case: bool = False


def read_pretrained(source: str) -> tuple[EncoderConfig, str, dict[str, np.ndarray]]:
    """The config, the tokenizer as JSON, and the weights under `Bert`'s names."""
    with reading_encoder(source):
        config = _read_config(source)
        tokenizer = read_tokenizer(source, config.bert.vocabulary)
        return config, tokenizer, _read_weights(source, config.bert)


def read_settings(source: str) -> dict[str, Any]:
    return _read_json(require(source, "config.json"))


def _read_json(path: Path | None) -> Any:
    return {} if path is None else json.loads(path.read_text(encoding="utf-8"))


def _read_config(source: str) -> EncoderConfig:
    bert = _read_architecture(source)
    modules = {
        module["type"].rpartition(".")[2]: module["path"]
        for module in _read_json(find(source, "modules.json"))
    }
    if not modules:
        return EncoderConfig(bert, max_tokens=bert.positions)
    if unknown := sorted(modules.keys() - {"Transformer", "Pooling", "Normalize"}):
        raise InputError(f"its {unknown[0]} module is not supported")
    settings = _read_json(find(source, "sentence_bert_config.json"))
    return EncoderConfig(
        bert,
        max_tokens=min(settings.get("max_seq_length") or bert.positions, bert.positions),
        pooling=_read_pooling(source, modules["Pooling"]) if "Pooling" in modules else "mean",
        unit_length="Normalize" in modules,
        lower_case=settings.get("do_lower_case", False),
    )


def _read_architecture(source: str) -> BertConfig:
    settings = read_settings(source)
    supported: dict[str, list[Any]] = {
        "model_type": ["bert"],
        "position_embedding_type": ["absolute"],
        "hidden_act": list(ACTIVATIONS),
        "is_decoder": [False],
    }
    for key, values in supported.items():
        if key in settings and settings[key] not in values:
            raise InputError(f"its {key}, {settings[key]!r}, is not supported")
    if "AutoModel" in settings.get("auto_map", {}):
        raise InputError("it needs its publisher's own code, which is never run")

    import transformers

    config = transformers.BertConfig.from_dict(settings)
    return BertConfig(
        vocabulary=config.vocab_size,
        positions=config.max_position_embeddings,
        width=config.hidden_size,
        layers=config.num_hidden_layers,
        heads=config.num_attention_heads,
        feed_forward_width=config.intermediate_size,
        activation=config.hidden_act,
        norm_epsilon=config.layer_norm_eps,
    )


def _read_pooling(source: str, folder: str) -> str:
    settings = _read_json(require(source, f"{folder}/config.json"))
    prefix = "pooling_mode_"
    switched_on = [key for key, on in settings.items() if key.startswith(prefix) and on]
    mode = settings.get("pooling_mode") or "+".join(key.removeprefix(prefix) for key in switched_on)
    if str(mode) not in _POOLINGS:
        raise InputError(f"its pooling, {mode!r}, is not supported")
    return _POOLINGS[mode]


def read_tokenizer(source: str, vocabulary: int) -> str:
    import transformers

    # Fetched here, since transformers would take a failed download for an absent file.
    for name in ("tokenizer_config.json", "tokenizer.json"):
        find(source, name)
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(**pretrained_arguments(source))
    # Given no vocabulary file, transformers builds a tokenizer that knows no word.
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise InputError("it has no tokenizer.json or vocab.txt")
    if len(tokenizer) > vocabulary:
        raise InputError("its tokenizer has more tokens than its network")
    return tokenizer.backend_tokenizer.to_str()


def _read_weights(source: str, bert: BertConfig) -> dict[str, np.ndarray]:
    import safetensors.numpy

    stored = {}
    for name, array in safetensors.numpy.load_file(require(source, "model.safetensors")).items():
        name = name.removeprefix("bert.").replace(".gamma", ".weight").replace(".beta", ".bias")
        stored[name] = array

    weights = {}
    for name, shape in _parameter_shapes(bert).items():
        published = _published_name(name)
        if published not in stored:
            raise InputError(f"its weights lack {published}")
        array = stored[published]
        if name.endswith("/kernel"):
            array = array.T
        elif name == "segment":
            array = array[0]
        if array.shape != shape:
            raise InputError(f"the shape of {published} does not match its config.json")
        weights[name] = np.ascontiguousarray(array, dtype=np.float32)
    return weights


def _parameter_shapes(bert: BertConfig) -> dict[str, tuple[int, ...]]:
    tokens, mask = np.zeros((1, 1), np.int32), np.ones((1, 1), bool)
    tree = jax.eval_shape(lambda: Bert(bert).init(jax.random.key(0), tokens, mask))["params"]
    return {name: leaf.shape for name, leaf in traverse_util.flatten_dict(tree, sep="/").items()}


def _published_name(name: str) -> str:
    """`layer_0/query/kernel` → `encoder.layer.0.attention.self.query.weight`."""
    steps = name.split("/")
    leaf = "bias" if steps[-1] == "bias" else "weight"
    if steps[0] in _EMBEDDING_MODULES:
        return f"embeddings.{_EMBEDDING_MODULES[steps[0]]}.{leaf}"
    return f"encoder.layer.{steps[0].removeprefix('layer_')}.{_LAYER_MODULES[steps[1]]}.{leaf}"
