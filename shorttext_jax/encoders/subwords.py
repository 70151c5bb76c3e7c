"""A pretrained model's tokenizer, from the JSON that a saved model holds."""

import json

import numpy as np
import tokenizers

from shorttext_jax.text.vocabulary import Ragged
from shorttext_jax.util.blocks import blocks

_TEXTS_PER_CHUNK = 16_384  # bounds the memory that the tokenizer's results take


def build_tokenizer(tokenizer_json: str, max_tokens: int) -> tokenizers.Tokenizer:
    # Set in the JSON because the methods that set them differ between versions of tokenizers.
    settings = json.loads(tokenizer_json)
    settings["padding"] = None
    settings["truncation"] = {
        "direction": "Right",
        "max_length": max_tokens,
        "strategy": "LongestFirst",
        "stride": 0,
    }
    return tokenizers.Tokenizer.from_str(json.dumps(settings))


def subword_tokens(
    tokenizer: tokenizers.Tokenizer, texts: list[str], contexts: list[str] | None = None
) -> Ragged:
    """A text with a context is encoded as the model's publisher encodes a pair."""

    def chunk(rows: np.ndarray) -> list[str | tuple[str, str]]:
        return [
            (valid_text(texts[row]), valid_text(contexts[row]))
            if contexts and contexts[row]
            else valid_text(texts[row])
            for row in rows
        ]

    chunks = map(chunk, blocks(np.arange(len(texts)), _TEXTS_PER_CHUNK))
    return Ragged.of(found.ids for chunk in chunks for found in tokenizer.encode_batch(chunk))


def valid_text(text: str) -> str:
    """The tokenizer rejects a string with a lone surrogate."""
    return text.encode(errors="replace").decode()
