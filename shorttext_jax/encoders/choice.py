"""Choosing the encoder for `--encoder=auto`: an English one, or a multilingual one."""

import json
import logging
from collections.abc import Container

import regex

from shorttext_jax.encoders.hub import reading_encoder, require
from shorttext_jax.util.characters import normalize

_log = logging.getLogger(__name__)

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
LARGE_ENGLISH = "sentence-transformers/all-mpnet-base-v2"
CHOICES = {ENGLISH: 90, MULTILINGUAL: 480, LARGE_ENGLISH: 440}  # megabytes to download

_SAMPLE_TEXTS, _SAMPLE_CHARACTERS = 4000, 300
# Shorter words are whole in the English vocabulary by chance.
_LONG_WORD = regex.compile(r"\p{L}[\p{L}\p{M}]{3,}")
_CODE = regex.compile(r"(?<!\S)\S*\d\S*")
_LATIN, _OTHER_SCRIPT = regex.compile(r"\p{Latin}"), regex.compile(r"[^\P{L}\p{Latin}]")
# The vocabulary has 71 to 96% of the long words of English titles and requests, and under 30% of
# those of other languages. At most 3% of English texts look foreign by themselves.
_LEAST_KNOWN, _MOST_FOREIGN = 0.5, 0.1


def choose_encoder(texts: list[str], *, large: bool = False) -> str:
    """Returns the name of the encoder that suits the texts' language, and logs the reason."""
    with reading_encoder(ENGLISH):
        vocabulary = json.loads(require(ENGLISH, "tokenizer.json").read_bytes())["model"]["vocab"]
    english = is_english(texts, vocabulary)
    chosen = (LARGE_ENGLISH if large else ENGLISH) if english else MULTILINGUAL
    reason = "the texts are English" if english else "the English one reads these texts badly"
    _log.info(
        "Encoder: %s, since %s (%d MB, downloaded on first use)", chosen, reason, CHOICES[chosen]
    )
    return chosen


def is_english(texts: list[str], vocabulary: Container[str]) -> bool:
    """Returns whether most long words are in the vocabulary, and few texts are wholly foreign."""
    sample = texts[:: len(texts) // _SAMPLE_TEXTS + 1]
    words = known_words = foreign = 0
    for text in (normalize(text[:_SAMPLE_CHARACTERS]) for text in sample):
        known = [
            word in vocabulary or word.removesuffix("s") in vocabulary
            for word in _LONG_WORD.findall(_CODE.sub("", text))
        ]
        words, known_words = words + len(known), known_words + sum(known)
        # One letter of Chinese says as much as several Latin ones.
        other_script = 3 * len(_OTHER_SCRIPT.findall(text)) > len(_LATIN.findall(text))
        foreign += other_script or (len(known) >= 3 and 4 * sum(known) <= len(known))
    return known_words >= _LEAST_KNOWN * words and foreign <= _MOST_FOREIGN * len(sample)
