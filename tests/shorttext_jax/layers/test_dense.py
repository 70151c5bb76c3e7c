import jax
import jax.numpy as jnp
import numpy as np
import pytest

from shorttext_jax.layers.dense import dense
from shorttext_jax.util.devices import multiplying_in


def rounded(array):
    return np.asarray(jnp.asarray(array, jnp.bfloat16), float)


@pytest.mark.parametrize(("inner", "outer"), [(5, 7), (7, 5)])
def test_bfloat16_rounds_what_is_multiplied_and_sums_in_float32(inner, outer):
    rng = np.random.default_rng(0)
    shapes = (2, 3, inner), (inner, outer), (outer,), (2, 3, outer)
    inputs, kernel, bias, of_output = (rng.standard_normal(shape, np.float32) for shape in shapes)

    @jax.jit
    def both_ways(inputs, kernel):
        def layer(inputs, kernel):
            return dense(outer, "layer").apply({"params": {"kernel": kernel, "bias": bias}}, inputs)

        output, backward = jax.vjp(layer, inputs, kernel)
        return output, *backward(of_output)

    # The same compiled function must follow the setting.
    for bfloat16, read in ((False, np.asarray), (True, rounded), (False, np.asarray)):
        with multiplying_in(bfloat16=bfloat16):
            found = both_ways(inputs, kernel)
        expected = (
            read(inputs) @ read(kernel) + bias,
            read(of_output) @ read(kernel).T,
            np.einsum("rti,rto->io", read(inputs), read(of_output)),
        )
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-5)
