"""What a student takes from a pretrained encoder: the transformer itself, or its words' vectors."""

import dataclasses
import json
from typing import Any

import numpy as np
from jaxtyping import Float

from shorttext_jax.encoders.bert_encoder import BertEncoder
from shorttext_jax.encoders.hub import NeedsTorch
from shorttext_jax.encoders.stored_bert import StoredBert
from shorttext_jax.encoders.subwords import START, Subwords, subword_tokens
from shorttext_jax.student.config import StudentConfig
from shorttext_jax.student.tokenizer_file import normalizers
from shorttext_jax.util.errors import InputError

_ADVICE = (
    "Name one, as in --encoder=sentence-transformers/all-MiniLM-L6-v2, or leave --encoder out."
)


def fetch_transformer(source: str) -> StoredBert:
    try:
        return BertEncoder.fetch(source).compact()
    except NeedsTorch as error:
        advice = f"A student keeps only a model of the BERT family. {_ADVICE}"
        raise NeedsTorch(error.args[0], advice) from None


def teachers_transformer(teacher: Any) -> StoredBert:
    if not isinstance(encoder := teacher and teacher.pretrained(), StoredBert):
        raise InputError(
            f"--encoder=teacher needs a teacher with an encoder of the BERT family. {_ADVICE}"
        )
    return encoder


def kept_transformer(config: StudentConfig, teacher: Any, fetched: Any) -> StoredBert | None:
    """Returns the transformer that the student keeps, if any, in the form that an export needs.

    It multiplies in float32, and its tokenizer itself adds the prompt and lowers the case.
    """
    if config.encoder == "none":
        return None
    encoder = teachers_transformer(teacher) if config.encoder == "teacher" else fetched
    encoder_config, tokenizer = encoder.config, encoder.tokenizer_json
    steps = [{"type": "Prepend", "prepend": encoder_config.prompt}] * bool(encoder_config.prompt)
    if steps := steps + [{"type": "Lowercase"}] * encoder_config.lower_case:
        settings = json.loads(tokenizer)
        settings["normalizer"] = normalizers(*steps, settings["normalizer"])
        tokenizer = json.dumps(settings)
    encoder_config = dataclasses.replace(encoder_config, prompt="", lower_case=False, int8=False)
    return type(encoder)(encoder_config, tokenizer, encoder.weights)


def piece_vectors(pieces: list[str], pretrained: Subwords) -> Float[np.ndarray, "pieces width"]:
    """Returns the encoder's input vector for each piece, summed over subwords for a word."""
    table = pretrained.vectors - pretrained.vectors.mean(axis=0)
    table /= np.linalg.norm(table, axis=1).mean()
    table[[not piece for piece in pretrained.pieces]] = 0  # the special tokens
    words = [f" {piece[1:]}" if piece.startswith(START) else "" for piece in pieces]
    vectors = subword_tokens(pretrained.tokenizer, words).counts(len(table)) @ table
    numbers = {piece: number for number, piece in enumerate(pretrained.pieces)}
    for place, piece in enumerate(pieces):
        if not words[place] and (number := numbers.get(piece, numbers.get(START + piece))):
            vectors[place] = table[number]
    return vectors
