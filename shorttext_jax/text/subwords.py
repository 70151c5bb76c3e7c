"""A pretrained model's tokenizer, from the JSON that a saved model holds."""

import json

import tokenizers

from shorttext_jax.text.vocabulary import Ragged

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


def subword_tokens(tokenizer: tokenizers.Tokenizer, texts: list[str]) -> Ragged:
    # The tokenizer rejects a string with a lone surrogate.
    chunks = (
        [text.encode(errors="replace").decode() for text in texts[start : start + _TEXTS_PER_CHUNK]]
        for start in range(0, len(texts), _TEXTS_PER_CHUNK)
    )
    return Ragged.of(found.ids for chunk in chunks for found in tokenizer.encode_batch(chunk))
