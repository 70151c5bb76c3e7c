"""The `tokenizer.json` of a student with no transformer: a Unigram model of the fewest pieces.

It must cut texts alike in `tokenizers` 0.23 and 1.0, and in JavaScript. Version 1.0 refuses a
Metaspace pre-tokenizer after a Split, so a normalizer marks the start of each word.
"""

import json
import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np
import regex
import tokenizers

from shorttext_jax.encoders.subwords import START, truncation
from shorttext_jax.util.characters import ACCENT, INVISIBLE

MAX_TOKENS = 512
UNKNOWN = "<unk>"  # piece 0

# Thai to Myanmar, Khmer, kana and Han, as ranges: JavaScript and Rust name scripts differently.
UNSPACED = "[\u0e01-\u109f\u1780-\u17ff\u3041-\u30ff\u3400-\u9fff\uf900-\ufaff]"
_ANY_LETTER = r"[\p{L}\p{M}\p{N}]"
_LETTER = f"(?!{UNSPACED}){_ANY_LETTER}"
_SYMBOL = rf"(?!{UNSPACED}|{START})[\p{{S}}?!#%&@]"
# On ASCII, this is the rule of `text.tokens`, which `PieceTokenizer` relies on.
WORD = f"{UNSPACED}+|(?:{_LETTER})+|{_SYMBOL}"
_BEFORE_WORD = (
    f"(?<!{UNSPACED})(?={UNSPACED})|(?:(?<!{_ANY_LETTER})|(?<={UNSPACED}))(?={_LETTER})"
    f"|(?={_SYMBOL})"
)
_ACCENT_IN_CONTEXT = regex.compile(f"(?:{START}|{_ANY_LETTER}){_ANY_LETTER}{ACCENT}")

Step = dict[str, Any]
"""One of a tokenizer's normalizers, as JSON."""


def tokenizer_json(pieces: list[str], *, drops_accents: bool) -> str:
    """Returns the tokenizer. If it `drops_accents`, it reads "café" as a known "cafe"."""
    # Fewer pieces always win. Ties go to commoner pieces, by margins that float32 can hold.
    scores = -1 - np.arange(len(pieces)) / 2**20
    # A space comes first, since version 0.23 crashes after an insertion at the very start.
    steps = [
        {"type": "Prepend", "prepend": " "},
        *_lower_case_steps(),
        replace_step(_BEFORE_WORD, START),
    ]
    if drops_accents:
        steps += [{"type": "NFD"}, replace_step(_unknown_accents(pieces), ""), {"type": "NFC"}]
    settings: dict[str, Any] = {
        "version": "1.0",
        "truncation": truncation(MAX_TOKENS),
        "added_tokens": [],
        "normalizer": normalizers(*steps),
        "pre_tokenizer": {
            "type": "Split",
            "pattern": {"Regex": f"{START}(?:{WORD})?"},
            "behavior": "Removed",
            "invert": True,
        },
        "post_processor": None,
        "decoder": {"type": "Metaspace", "replacement": START, "prepend_scheme": "always"},
        "model": {
            "type": "Unigram",
            "unk_id": 0,
            "vocab": list(zip(pieces, scores.tolist(), strict=True)),
        },
    }
    return json.dumps(settings, ensure_ascii=False)


def lower_case() -> Callable[[str], str]:
    """Returns the function that folds case and styling just as the tokenizer does."""
    settings = json.loads(tokenizer_json([UNKNOWN], drops_accents=False))
    settings["normalizer"] = normalizers(*_lower_case_steps())
    return tokenizers.Tokenizer.from_str(json.dumps(settings)).normalizer.normalize_str


def normalizers(*steps: Step | None) -> Step:
    """Returns the normalizer that applies these steps in turn, passing over any that is None."""
    return {"type": "Sequence", "normalizers": list(filter(None, steps))}


def replace_step(pattern: str, replacement: str) -> Step:
    return {"type": "Replace", "pattern": {"Regex": pattern}, "content": replacement}


def _lower_case_steps() -> list[Step]:
    # Lower case comes first too, so that it makes no difference who lowers the ASCII letters.
    folding = [{"type": name} for name in ("Lowercase", "NFKC", "Lowercase")]
    return [replace_step(INVISIBLE, ""), *folding]


def _unknown_accents(pieces: list[str]) -> str:
    """Returns a pattern for the accents that no piece has after the same two characters."""
    text = unicodedata.normalize("NFD", " ".join(pieces))
    known = "|".join(sorted(set(_ACCENT_IN_CONTEXT.findall(text, overlapped=True))))
    return f"{ACCENT}(?<={_ANY_LETTER}.)" + (f"(?<!{known})" if known else "")
