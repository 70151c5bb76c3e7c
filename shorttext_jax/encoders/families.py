"""The BERT family's members, which differ in the names of their settings and weights."""

from typing import Any, NamedTuple

from shorttext_jax.encoders.hub import Unsupported
from shorttext_jax.layers.bert import ACTIVATIONS
from shorttext_jax.layers.bert_config import BertConfig
from shorttext_jax.util.errors import InputError

_EMBEDDINGS = {
    "words": "embeddings.word_embeddings",
    "positions": "embeddings.position_embeddings",
    "segment": "embeddings.token_type_embeddings",
    "embedding_norm": "embeddings.LayerNorm",
    "distances": "encoder.relative_attention_bias",
}
_MODULES = "query key value attention_output attention_norm expand contract output_norm"
_FEED_FORWARD = "intermediate.dense output.dense output.LayerNorm"
_DISTILBERT_SETTINGS = {
    "dim": "hidden_size",
    "n_layers": "num_hidden_layers",
    "n_heads": "num_attention_heads",
    "hidden_dim": "intermediate_size",
    "activation": "hidden_act",
}


class Family(NamedTuple):
    """Describes how one member of the BERT family names its weights."""

    prefix: str  # of the weights' names, in a model that has a task's head too
    layers: str = "encoder.layer"
    modules: str = (  # of a layer, in the order of `_MODULES`
        "attention.self.query attention.self.key attention.self.value attention.output.dense "
        f"attention.output.LayerNorm {_FEED_FORWARD}"
    )
    has_segment: bool = True
    counts_from_padding: bool = False  # its first position follows the padding token's number
    distance_buckets: int = 0

    def first_position(self, settings: dict[str, Any]) -> int:
        return settings.get("pad_token_id", 1) + 1 if self.counts_from_padding else 0

    def published_name(self, name: str) -> str:
        """Returns the publisher's name for one of our weights.

        For example, `layer_0/query/kernel` is `encoder.layer.0.attention.self.query.weight`.
        """
        steps = name.split("/")
        leaf = "bias" if steps[-1] == "bias" else "weight"
        if steps[0] in _EMBEDDINGS:
            return f"{_EMBEDDINGS[steps[0]]}.{leaf}"
        module = self.modules.split()[_MODULES.split().index(steps[1])]
        return f"{self.layers}.{steps[0].removeprefix('layer_')}.{module}.{leaf}"


_FAMILIES = {
    "bert": Family("bert."),
    "roberta": Family("roberta.", counts_from_padding=True),
    "xlm-roberta": Family("roberta.", counts_from_padding=True),
    "distilbert": Family(
        "distilbert.",
        "transformer.layer",
        "attention.q_lin attention.k_lin attention.v_lin attention.out_lin sa_layer_norm "
        "ffn.lin1 ffn.lin2 output_layer_norm",
        has_segment=False,
    ),
    "mpnet": Family(
        "mpnet.",
        modules="attention.attn.q attention.attn.k attention.attn.v attention.attn.o "
        f"attention.LayerNorm {_FEED_FORWARD}",
        has_segment=False,
        counts_from_padding=True,
        distance_buckets=32,
    ),
}


def read_architecture(settings: dict[str, Any]) -> tuple[Family, BertConfig]:
    """Returns the family and the sizes of the network that a `config.json` describes."""
    settings = {_DISTILBERT_SETTINGS.get(key, key): value for key, value in settings.items()}
    if "AutoModel" in settings.get("auto_map", {}):
        raise InputError("it needs its publisher's own code, which is never run")
    supported: dict[str, list[Any]] = {
        "model_type": list(_FAMILIES),
        "position_embedding_type": ["absolute"],
        "hidden_act": list(ACTIVATIONS),
        "is_decoder": [False],
    }
    for key, values in supported.items():
        if key in settings and settings[key] not in values:
            raise Unsupported(f"its {key}, {settings[key]!r}, does not run in Flax")
    family = _FAMILIES[settings.get("model_type", "bert")]
    return family, BertConfig(
        vocabulary=settings["vocab_size"],
        positions=settings["max_position_embeddings"] - family.first_position(settings),
        width=settings["hidden_size"],
        layers=settings["num_hidden_layers"],
        heads=settings["num_attention_heads"],
        feed_forward_width=settings["intermediate_size"],
        activation=settings.get("hidden_act", "gelu"),
        norm_epsilon=settings.get("layer_norm_eps", 1e-12),
        distance_buckets=family.distance_buckets,
    )
