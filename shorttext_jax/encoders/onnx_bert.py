"""A BERT and its pooling as an ONNX graph. The dense layers skip the padding."""

from collections.abc import Callable, Mapping

import numpy as np

from shorttext_jax.encoders.settings import EncoderConfig
from shorttext_jax.layers.bert_config import distance_buckets
from shorttext_jax.util.blocks import blocks
from shorttext_jax.util.onnx_graph import Value
from shorttext_jax.util.vectors import in_8_bits

Weights = Mapping[str, np.ndarray]

_ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    **dict.fromkeys(["gelu", "GELU"], lambda x: x.op("Gelu")),
    **dict.fromkeys(["gelu_new", "gelu_pytorch_tanh"], lambda x: x.op("Gelu", approximate="tanh")),
    **dict.fromkeys(["relu", "ReLU"], lambda x: x.op("Relu")),
    "Tanh": lambda x: x.op("Tanh"),
    "Identity": lambda x: x,
}
_HIDDEN = -1e9  # added to the logits of padding
# Without VNNI, a processor adds two products in 16 bits, which weights of 8 bits would overflow.
_LARGEST_WEIGHT = 63


def pooled_graph(config: EncoderConfig, weights: Weights, tokens: Value, mask: Value) -> Value:
    """Adds the encoder to the graph of `tokens`, and returns its vectors, texts × width.

    The tokens must be padded on the right.
    """
    bert, graph = config.bert, tokens.graph
    flat_mask = mask.op("Reshape", [-1])
    real = flat_mask.op("NonZero").op("Reshape", [-1])
    # For each place in the batch, its number among the real tokens. Padding repeats the last one.
    places = (flat_mask.op("CumSum", 0) - 1).op("Reshape", mask.op("Shape"))
    positions = mask.op("CumSum", 1) - 1
    bias = ((mask.floats() - 1.0) * -_HIDDEN).op("Unsqueeze", [1, 2])

    def unpadded(values: Value) -> Value:
        return values.op("Reshape", [-1]).op("Gather", real)

    # One gather pads and moves the heads before the tokens, and one undoes both.
    heads, size, length = np.arange(bert.heads), bert.width // bert.heads, mask.op("Shape", start=1)
    to_heads = places.op("Unsqueeze", [1]) * bert.heads + heads[:, None]
    first_heads = real / length * length * bert.heads + real.op("Mod", length)
    to_tokens = first_heads.column() + length * heads

    def rearranged(values: Value, order: Value) -> Value:
        return values.op("Reshape", [-1, size]).op("Gather", order)

    def norm(values: Value, name: str) -> Value:
        scale, offset = weights[f"{name}/scale"], weights[f"{name}/bias"]
        return values.op("LayerNormalization", scale, offset, epsilon=bert.norm_epsilon)

    def dense(values: Value, *names: str) -> list[Value]:
        kernels = [weights[f"{name}/kernel"] for name in names]
        products = (
            _int8_products(values, kernels) if config.int8 else map(values.__matmul__, kernels)
        )
        return [
            product + weights[f"{name}/bias"] for name, product in zip(names, products, strict=True)
        ]

    words = unpadded(tokens)
    hidden = looked_up(words, weights["words/embedding"], int8=config.int8)
    if bert.scaled_words:
        hidden = hidden * words.rows_of(weights["word_scales/embedding"])
    table = weights["positions/embedding"][: config.max_tokens] + weights["segment"]
    hidden = norm(hidden + unpadded(positions).rows_of(table), "embedding_norm")
    if bert.distance_buckets:
        steps = graph.op("Range", 0, mask.op("Shape").op("Gather", 1), 1)
        offsets = np.arange(-config.max_tokens, config.max_tokens + 1)
        table = weights["distances/embedding"][distance_buckets(offsets, bert.distance_buckets)]
        distances = (steps - steps.column()).op("Clip", offsets[0], offsets[-1]) - offsets[0]
        bias = bias + distances.rows_of(table).op("Transpose", perm=[2, 0, 1])

    for name in (f"layer_{index}/" for index in range(bert.layers)):
        projected = dense(hidden, name + "query", name + "key", name + "value")
        query, key, value = (rearranged(projection, to_heads) for projection in projected)
        shares = (query @ key.op("Transpose", perm=[0, 1, 3, 2]) * size**-0.5 + bias).op("Softmax")
        attended = rearranged(shares @ value, to_tokens).op("Reshape", [-1, bert.width])
        (attended,) = dense(attended, name + "attention_output")
        hidden = norm(hidden + attended, name + "attention_norm")
        (expanded,) = dense(hidden, name + "expand")
        (update,) = dense(_ACTIVATIONS[bert.activation](expanded), name + "contract")
        hidden = norm(hidden + update, name + "output_norm")

    states, present = hidden.op("Gather", places), mask.floats().column()
    pools = (_pooled(mode, states, present) for mode in config.pooling.split("+"))
    vectors = graph.op("Concat", *pools, axis=1)
    for index, activation in enumerate(config.dense):
        kernel, offset = weights[f"dense_{index}/kernel"], weights[f"dense_{index}/bias"]
        vectors = _ACTIVATIONS[activation](vectors @ kernel + offset)
    return unit_length(vectors) if config.unit_length else vectors


def unit_length(vectors: Value) -> Value:
    return vectors / vectors.op("ReduceL2", [1]).op("Max", 1e-12)


def looked_up(numbers: Value, table: np.ndarray, *, int8: bool) -> Value:
    """Returns `table[numbers]` in float32. With `int8`, the graph stores the table in 8 bits."""
    if not int8 or table.dtype == np.int8:
        return numbers.rows_of(table).floats()
    # A block at a time, since rounding makes several copies of what it rounds.
    pieces = [
        in_8_bits(table[rows].astype(np.float32), axis=1) for rows in blocks(np.arange(len(table)))
    ]
    rounded, scales = map(np.concatenate, zip(*pieces, strict=True))
    return numbers.rows_of(rounded).floats() * numbers.rows_of(scales)


def _int8_products(values: Value, kernels: list[np.ndarray]) -> list[Value]:
    """Returns `values @ kernel` for each kernel, multiplied in 8 bits.

    Each token has its own scale, so that no text's vector depends on the rest of its batch.
    """
    highest, lowest = (values.op(name, [1]) for name in ("ReduceMax", "ReduceMin"))
    scales = highest.op("Max", lowest.op("Neg"), 1e-12) / 127.0
    zero = np.uint8(128)
    zeros = values.graph.op("Expand", zero, scales.op("Shape", end=1))
    rounded = values.op("QuantizeLinear", scales.op("Reshape", [-1]), zeros, axis=0)
    products = []
    for kernel in kernels:
        whole, columns = in_8_bits(kernel, axis=0, largest=_LARGEST_WEIGHT)
        operands = whole, 1.0, columns[0], zero
        product = rounded.op("MatMulIntegerToFloat", *operands, domain="com.microsoft")
        products.append(product * scales)
    return products


def _pooled(mode: str, states: Value, present: Value) -> Value:
    if mode == "cls":
        return states.op("Gather", 0, axis=1)
    if mode == "max":
        return (states - (present - 1.0) * _HIDDEN).op("ReduceMax", [1], keepdims=0)
    totals, counts = (
        values.op("ReduceSum", [1], keepdims=0) for values in (states * present, present)
    )
    return totals / counts.op("Max", 1.0)
