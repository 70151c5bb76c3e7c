import jax
import numpy as np
import pytest

from pacs_jax import PACS, AttentiveBiLSTM
from shorttext_jax.layers.attention import SelfAttention
from shorttext_jax.layers.dropout import row_keys
from shorttext_jax.layers.lstm import BiLSTM

TOKENS = np.array([[3, 0, 8, 2], [5, 1, -1, -1], [-1, -1, -1, -1]])
NETWORK = PACS(9, classes=3, context_words=6, embedding_size=5, hidden_size=4, dense_size=7)


@pytest.fixture(scope="module")
def params():
    rng = np.random.default_rng(0)
    shapes = jax.eval_shape(NETWORK.init, jax.random.key(0), TOKENS)["params"]
    return jax.tree.map(lambda leaf: rng.normal(size=leaf.shape).astype(np.float32) / 2, shapes)


@jax.jit
def apply(params, tokens, keys=None):
    return NETWORK.apply({"params": params}, tokens, keys)


def dense(params, inputs):
    return np.asarray(inputs) @ params["kernel"] + params["bias"]


def test_the_stack_is_bilstm_dense_relu_attention_and_mean(params):
    own, mask = params["encoder"], TOKENS >= 0
    words = params["embedding"]["embedding"][TOKENS]
    both_ways, _ = BiLSTM(4).apply({"params": own["lstm"]}, words, mask)
    merged = np.maximum(0, dense(own["merge"], both_ways))
    steps, _ = SelfAttention().apply({"params": own["attention"]}, merged, mask)
    expected = [steps[0].mean(axis=0), steps[1, :2].mean(axis=0), np.zeros(4)]
    np.testing.assert_allclose(apply(params, TOKENS).text.pooled, expected, atol=1e-5)


def test_the_decoder_starts_from_the_encoder_and_the_head_reads_both(params):
    output = apply(params, TOKENS)
    decoded = AttentiveBiLSTM(4).apply(
        {"params": params["decoder"]}, output.text.steps, TOKENS >= 0, output.text.state
    )
    joined = np.hstack([output.text.pooled, decoded.pooled])
    hidden = np.maximum(0, dense(params["head"]["hidden"], joined))
    np.testing.assert_allclose(output.logits, dense(params["head"]["output"], hidden), atol=1e-5)
    generated = dense(params["context_projection"], decoded.pooled)
    np.testing.assert_allclose(output.context_logits, generated, atol=1e-5)


@pytest.mark.parametrize("training", [False, True])
def test_padding_changes_neither_outputs_nor_gradients(params, training):
    @jax.jit
    def result(params, tokens):
        keys = row_keys(jax.random.key(0), np.arange(len(tokens))) if training else None

        def total(params):
            output = apply(params, tokens, keys)
            return output.logits[:3].sum() + output.context_logits[:3].sum(), output.logits[:3]

        return jax.grad(total, has_aux=True)(params)

    wider = np.pad(TOKENS, ((0, 2), (0, 5)), constant_values=-1)
    for short, long in zip(
        *(jax.tree.leaves(result(params, t)) for t in (TOKENS, wider)), strict=True
    ):
        np.testing.assert_allclose(short, long, atol=1e-5, equal_nan=False)


def test_without_the_short_text_the_head_reads_the_decoder_alone():
    network = NETWORK.clone(short_text=False)
    output, variables = jax.jit(network.init_with_output)(jax.random.key(0), TOKENS)
    head = variables["params"]["head"]
    hidden = np.maximum(0, dense(head["hidden"], output.context.pooled))
    np.testing.assert_allclose(output.logits, dense(head["output"], hidden), atol=1e-6)
