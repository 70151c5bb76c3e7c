import jax
import numpy as np
import pytest
from jax.test_util import check_grads
from scipy.special import expit, softmax

from shorttext_jax.layers.attention import SelfAttention, masked_mean
from shorttext_jax.layers.dropout import dropout, row_keys
from shorttext_jax.layers.lstm import LSTM, BiLSTM

LENGTHS = np.array([5, 2, 0, 1])
MASK = np.arange(5) < LENGTHS[:, None]
INPUTS = np.random.default_rng(0).normal(size=(4, 5, 3)).astype(np.float32)


def lstm_by_hand(params, steps, cell, output):
    outputs = []
    for step in steps:
        gates = step @ params["input"]["kernel"] + params["input"]["bias"]
        i, f, g, o = np.split(gates + output @ params["recurrent"], 4)
        cell = expit(f + 1) * cell + expit(i) * np.tanh(g)
        output = expit(o) * np.tanh(cell)
        outputs.append(output)
    return np.reshape(outputs, (len(steps), len(cell))), (cell, output)


@pytest.mark.parametrize("given_start", [False, True])
def test_bilstm_is_the_recurrence_on_the_unpadded_text(given_start):
    rng = np.random.default_rng(1)
    start = rng.normal(size=(2, 2, 4, 6)).astype(np.float32) * given_start
    layer = BiLSTM(6)
    params = jax.tree.map(
        lambda leaf: rng.normal(size=leaf.shape).astype(np.float32) / 2,
        jax.eval_shape(layer.init, jax.random.key(0), INPUTS, MASK)["params"],
    )
    state = tuple(map(tuple, start)) if given_start else None
    outputs, ends = jax.jit(layer.apply)({"params": params}, INPUTS, MASK, state)

    for row, length in enumerate(LENGTHS):
        text = INPUTS[row, :length]
        forward, forward_end = lstm_by_hand(params["forward"], text, *start[0, :, row])
        backward, backward_end = lstm_by_hand(params["backward"], text[::-1], *start[1, :, row])
        expected = np.hstack([forward, backward[::-1]])
        np.testing.assert_allclose(outputs[row, :length], expected, atol=1e-5)
        np.testing.assert_allclose(
            np.array(ends)[:, :, row], [forward_end, backward_end], atol=1e-5
        )
    assert not np.asarray(outputs)[~MASK].any()


def test_the_lstms_derivatives_are_finite_differences_in_both_modes():
    layer = LSTM(2)
    variables = jax.jit(layer.init)(jax.random.key(0), INPUTS, MASK)
    outputs = jax.jit(lambda variables, inputs: layer.apply(variables, inputs, MASK))
    check_grads(outputs, (variables, INPUTS), order=1, eps=1e-3)


def test_self_attention_is_the_scaled_dot_product_on_the_unpadded_text():
    (outputs, weights), variables = SelfAttention().init_with_output(
        jax.random.key(0), INPUTS, MASK
    )
    for row in np.flatnonzero(LENGTHS):
        length = LENGTHS[row]
        q, k, v = (
            INPUTS[row, :length] @ np.asarray(variables["params"][name]["kernel"])
            for name in ("query", "key", "value")
        )
        expected = softmax(q @ k.T / np.sqrt(3), axis=1)
        np.testing.assert_allclose(weights[row, :length, :length], expected, atol=1e-6)
        np.testing.assert_allclose(outputs[row, :length], expected @ v, atol=1e-6)
    assert not np.asarray(outputs)[~MASK].any()


def test_masked_mean_is_the_mean_of_the_real_steps_or_zero():
    expected = [INPUTS[row, :n].sum(axis=0) / max(n, 1) for row, n in enumerate(LENGTHS)]
    np.testing.assert_allclose(masked_mean(INPUTS, MASK), expected, atol=1e-6)


def test_a_rows_dropout_depends_on_neither_its_batch_nor_its_padding():
    def dropped(rows, steps, site=0):
        keys = row_keys(jax.random.key(0), np.array(rows))
        return np.asarray(dropout(np.ones((len(rows), steps, 50), np.float32), 0.25, keys, site))

    batch = dropped([4, 7, 9], 40)
    np.testing.assert_array_equal(batch[1, :10], dropped([7], 10)[0])
    assert (batch[0] != batch[1]).any()
    assert (batch != dropped([4, 7, 9], 40, site=1)).any()
    assert np.mean(batch == 0) == pytest.approx(0.25, abs=0.02)
    assert batch.mean() == pytest.approx(1, abs=0.03)
