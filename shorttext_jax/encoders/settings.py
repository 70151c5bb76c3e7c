"""The settings of a pretrained encoder."""

import dataclasses

from shorttext_jax.layers.bert_config import BertConfig


@dataclasses.dataclass(frozen=True)
class EncoderConfig:
    """Describes a network, and how its publisher turns a text into one vector with it."""

    bert: BertConfig
    max_tokens: int
    pooling: str = "mean"  # cls, max or mean, or several joined by +
    unit_length: bool = False
    lower_case: bool = False
    dense: tuple[str, ...] = ()  # the activation of each dense layer after the pooling
    prompt: str = ""  # goes before each text
    int8: bool = False  # on a CPU, its layers multiply in 8 bits
