"""A pretrained model's tokenizer, from the JSON that a saved model holds."""

from typing import NamedTuple

import numpy as np
import tokenizers
from jaxtyping import Float

from shorttext_jax.text.vocabulary import Ragged
from shorttext_jax.util.blocks import blocks
from shorttext_jax.util.characters import plain_letters

START = "▁"  # before a piece that begins a word

_TEXTS_PER_CHUNK = 16_384  # bounds the memory that the tokenizer's results take


class Subwords(NamedTuple):
    """Holds an encoder's vocabulary, and the vectors that its first layer reads."""

    tokenizer: tokenizers.Tokenizer
    pieces: list[str]
    vectors: Float[np.ndarray, "pieces width"]


def subword_texts(tokenizer: tokenizers.Tokenizer) -> list[str]:
    """Returns each token's text, after `START` if it begins a word. A special token's is empty."""
    before = tokenizer.encode("a", add_special_tokens=False).ids[-1:]
    numbers = range(max(tokenizer.get_vocab().values()) + 1)
    # Tokenizers mark a word's start in several ways, and all decode it as a space.
    decoded, skipped = (
        tokenizer.decode_batch([[*before, n] for n in numbers]),
        tokenizer.decode(before),
    )
    texts = (text.removeprefix(skipped) for text in decoded)
    if not skipped:  # there is nothing for a space to follow
        texts = (text and f" {text}".replace(" ##", "") for text in texts)
    return [text.replace(" ", START) for text in texts]


def build_tokenizer(tokenizer_json: str, max_tokens: int) -> tokenizers.Tokenizer:
    """Returns a tokenizer that does not pad, and that drops the tokens past `max_tokens`."""
    tokenizer = tokenizers.Tokenizer.from_str(tokenizer_json)
    tokenizer.no_padding()
    tokenizer.enable_truncation(max_tokens)
    return tokenizer


def truncation(max_tokens: int) -> dict[str, object]:
    return {"direction": "Right", "max_length": max_tokens, "strategy": "LongestFirst", "stride": 0}


def subword_tokens(
    tokenizer: tokenizers.Tokenizer, texts: list[str], contexts: list[str] | None = None
) -> Ragged:
    """Returns each text's token numbers. A text and its context are encoded as a pair."""

    def chunk(rows: np.ndarray) -> list[str | tuple[str, str]]:
        return [
            (valid_text(texts[row]), valid_text(contexts[row]))
            if contexts and contexts[row]
            else valid_text(texts[row])
            for row in rows
        ]

    chunks = map(chunk, blocks(np.arange(len(texts)), _TEXTS_PER_CHUNK))
    return Ragged.of(found.ids for chunk in chunks for found in tokenizer.encode_batch_fast(chunk))


def valid_text(text: str) -> str:
    """Returns the text with plain letters, and no lone surrogate, which a tokenizer rejects."""
    return plain_letters(text).encode(errors="replace").decode()
