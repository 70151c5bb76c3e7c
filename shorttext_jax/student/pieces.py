"""The tokenizer of a student with no transformer: whole words, and pieces for unknown ones.

It is a Unigram model that takes the fewest pieces, in the format of Hugging Face's `tokenizers`.
"""

import collections
import json
import unicodedata
from collections.abc import Iterable

import numpy as np
import regex
import tokenizers
from scipy import sparse

from shorttext_jax.encoders.subwords import START, Subwords, truncation, valid_text
from shorttext_jax.text.vocabulary import Ragged
from shorttext_jax.util.errors import no_words

MAX_TOKENS = 512
UNKNOWN = "<unk>"  # piece 0

# At a width of 64, these keep the saved table under 30 MB.
_MAX_WORDS, _MAX_AFFIXES, _MAX_PRETRAINED = 100_000, 50_000, 50_000
_LONGEST_PIECE = 40
# Thai to Myanmar, Khmer, kana and Han, as ranges: JavaScript and Rust name scripts differently.
_UNSPACED = "[\u0e01-\u109f\u1780-\u17ff\u3041-\u30ff\u3400-\u9fff\uf900-\ufaff]"
# On ASCII, this is the rule of `text.tokens`, which `features` relies on.
_WORD = rf"{_UNSPACED}+|(?:(?!{_UNSPACED})[\p{{L}}\p{{M}}\p{{N}}])+|[\p{{S}}?!#%&@]"
_FIND_WORDS, _CHARACTERS = regex.compile(_WORD).findall, regex.compile(r"\X").findall
is_unspaced = regex.compile(_UNSPACED).match


def fit_pieces(texts: list[str], pretrained: Subwords | None) -> list[str]:
    """The texts' words, commonest first; then an encoder's pieces, affixes and characters."""
    normalize = tokenizers.Tokenizer.from_str(tokenizer_json([UNKNOWN])).normalizer.normalize_str
    counts = collections.Counter[str]()
    for run, count in collections.Counter(" ".join(map(valid_text, texts)).split()).items():
        for word in _FIND_WORDS(normalize(run)):
            for piece in _CHARACTERS(word) if is_unspaced(word) else [START + word]:
                counts[piece] += count
    if not counts:
        raise no_words()
    words = [word for word, _ in counts.most_common(_MAX_WORDS) if len(word) <= _LONGEST_PIECE]
    shared = collections.Counter(affix for word in words for affix in _parts(word))
    affixes = [affix for affix, count in shared.most_common(_MAX_AFFIXES) if count > 1]
    alphabet = sorted(set("".join(counts)))
    taken = usable_pieces(map(normalize, pretrained.pieces), alphabet) if pretrained else []
    return list(dict.fromkeys([UNKNOWN, START, *words, *taken, *affixes, *alphabet]))


def tokenizer_json(pieces: list[str]) -> str:
    # One piece always beats two. Of as many, commoner ones win, by steps that float32 holds.
    scores = -1 - np.arange(len(pieces)) / 2**20
    words = {"type": "Split", "pattern": {"Regex": _WORD}, "behavior": "Removed", "invert": True}
    starts = {"type": "Metaspace", "replacement": START, "prepend_scheme": "always", "split": True}
    # Lower case comes first too, so that it makes no difference who lowers the ASCII letters.
    steps = [{"type": name} for name in ("Lowercase", "NFKC", "Lowercase")]
    settings: dict[str, object] = {
        "version": "1.0",
        "truncation": truncation(MAX_TOKENS),
        "added_tokens": [],
        "normalizer": {"type": "Sequence", "normalizers": steps},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [words, starts]},
        "post_processor": None,
        "decoder": starts,
        "model": {
            "type": "Unigram",
            "unk_id": 0,
            "vocab": list(zip(pieces, scores.tolist(), strict=True)),
        },
    }
    return json.dumps(settings, ensure_ascii=False)


def spelling(pieces: list[str]) -> sparse.csr_array:
    """Pieces × pieces: each is itself and its parts, so words that share one learn together."""
    number = {piece: place for place, piece in enumerate(pieces)}
    rows = ({number[own] for own in (piece, *_parts(piece)) if own in number} for piece in pieces)
    return Ragged.of(map(sorted, rows)).counts(len(pieces))


def _parts(piece: str) -> list[str]:
    """A word's first and last letters or, without spaces, its characters."""
    if is_unspaced(piece):
        return _CHARACTERS(piece)
    parts = (piece[:5], piece[:7], piece[-4:]) if piece.startswith(START) else ()
    return [part for part in dict.fromkeys(parts) if part != piece]


def usable_pieces(pieces: Iterable[str], alphabet: list[str]) -> list[str]:
    """Those in the texts' scripts. Of Latin, they have only the texts' accents."""

    def script(character: str) -> str:
        return unicodedata.name(character, "").partition(" ")[0]

    scripts, found = set(map(script, alphabet)), []
    letters = {*alphabet, *filter(str.isalnum, map(chr, range(128)))}
    scripts.discard("LATIN")
    for piece in pieces:
        word = piece.removeprefix(START)
        if _FIND_WORDS(word) == [word] and all(c in letters or script(c) in scripts for c in word):
            found.append(word if is_unspaced(word) else piece)
    return list(dict.fromkeys(found))[:_MAX_PRETRAINED]
