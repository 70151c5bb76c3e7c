"""A student as one ONNX graph, from tokens to the probabilities that `predict` gives."""

import dataclasses

import numpy as np
import onnx

from shorttext_jax.encoders.onnx_bert import looked_up, pooled_graph, unit_length
from shorttext_jax.inference.classifier import GUESS, Classifier
from shorttext_jax.student.features import Features, Kind
from shorttext_jax.student.head import classify
from shorttext_jax.student.scorer import StudentScorer
from shorttext_jax.util.onnx_graph import Graph, Value


def student_model(model: Classifier, student: StudentScorer, *, int8: bool) -> onnx.ModelProto:
    graph = Graph()
    tokens, mask = graph.tokens("input_ids"), graph.tokens("attention_mask")
    # One more column of padding, so that a batch of empty texts has a shape.
    padded = (values.op("Pad", [0, 0, 0, 1]) for values in (tokens * mask, mask))
    vectors, readable = _summed(student, *padded, int8=int8)
    if student.encoder:
        config = dataclasses.replace(student.encoder.config, int8=int8)
        pooled = pooled_graph(config, student.encoder.arrays(), tokens, mask)
        vectors = vectors + unit_length(pooled) @ student.projection
    logits = _calibrated(model, classify(student.head, vectors, lambda x: x.op("Relu")))
    logits = readable.op("Where", logits, logits.op("Softmax") * GUESS + model.even_logit)
    chances = logits.op("Sigmoid" if model.multi_label else "Softmax")
    return graph.model("probabilities", chances, len(model.classes))


def _summed(
    student: StudentScorer, tokens: Value, mask: Value, *, int8: bool
) -> tuple[Value, Value]:
    """`Features.read` times the table, and `Features.readable`."""
    features, present = student.features, mask.floats()
    readable = _readable(features, tokens, present)
    tokens = tokens.rows_of(features.read_as.astype(np.int64))
    keys = tokens * len(features.pieces) + _following(tokens)
    numbers = keys.op("Mod", len(features.slots)).rows_of(features.slots)
    found = numbers.rows_of(features.slot_keys).op("Equal", keys).floats() * _following(present)
    pairs = numbers.op("Cast", to=onnx.TensorProto.INT64) + (len(features.pieces) - 1)
    rows = looked_up(tokens.op("Concat", pairs, axis=1), student.table, int8=int8)
    shares = present.op("Concat", found, axis=1) / _total(present).op("Max", 1.0).op("Sqrt")
    vectors = (rows * shares.column()).op("ReduceSum", [1], keepdims=0)
    return vectors, readable


def _readable(features: Features, tokens: Value, present: Value) -> Value:
    def among(*kinds: Kind) -> Value:
        return tokens.rows_of(np.isin(features.kinds, kinds)).floats() * present

    short, goes_on = (
        among(Kind.SHORT_WORD),
        _following(among(Kind.SHORT_ENDING, Kind.TELLING_ENDING)),
    )
    telling = among(Kind.TELLING, Kind.TELLING_ENDING) + short - short * goes_on
    return _total(telling).op("Greater", 0.0)


def _calibrated(model: Classifier, logits: Value) -> Value:
    """`Calibration.apply`."""
    (scale, offset), bend = model.calibration.line.tolist(), float(model.calibration.bend)
    logits = logits * scale + offset
    best = logits.op("Softmax").op("ReduceMax", [1])
    return logits * ((best - 0.5) * bend).op("Exp") if bend else logits


def _following(values: Value) -> Value:
    """Each place's right neighbour, and 0 at the end."""
    return values.op("Pad", [0, 0, 0, 1]).op("Slice", [1], [np.iinfo(np.int64).max], [1])


def _total(values: Value) -> Value:
    return values.op("ReduceSum", [1])
