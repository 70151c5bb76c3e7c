"""A dense layer that can multiply in bfloat16 on a CPU as well as on a GPU."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from shorttext_jax.util.devices import multiplies_in_bfloat16


def dense(width: int, name: str) -> nn.Dense:
    """Returns a dense layer that follows the bfloat16 setting.

    On a CPU it casts the operands itself, since XLA otherwise ignores the setting there.
    """
    if jax.default_backend() != "cpu" or not multiplies_in_bfloat16():
        return nn.Dense(width, name=name)
    return nn.Dense(width, name=name, dot_general=lambda x, kernel, *_, **__: _product(x, kernel))


def _rounded(
    left: Float[Array, "*rows inner"], right: Float[Array, "inner outer"]
) -> Float[Array, "*rows outer"]:
    operands = left.reshape(-1, len(right)).astype(jnp.bfloat16), right.astype(jnp.bfloat16)
    product = jnp.dot(*operands, precision="default", preferred_element_type=jnp.float32)
    return product.reshape(*left.shape[:-1], -1)


def _transposed(matrix: Float[Array, "rows columns"]) -> Float[Array, "columns rows"]:
    """Transposes by copying. XLA would fold `.T` into the product, which then runs in float32."""
    matrix = jnp.asarray(matrix)
    return jax.vmap(lambda column: matrix[:, column])(jnp.arange(matrix.shape[1]))


def _gradients(operands: tuple[Array, Array], of_output: Array) -> tuple[Array, Array]:
    """Returns the product's gradients. JAX's default would leave `of_output` in float32."""
    inputs, kernel = operands
    rows, of_rows = (array.reshape(-1, array.shape[-1]) for array in (inputs, of_output))
    if rows.size <= of_rows.size:  # the smaller is the cheaper to transpose
        of_kernel = _rounded(_transposed(rows), of_rows)
    else:
        of_kernel = _transposed(_rounded(_transposed(of_rows), rows))
    return _rounded(of_output, _transposed(kernel)), of_kernel


_product = jax.custom_vjp(_rounded)
_product.defvjp(lambda *operands: (_rounded(*operands), operands), _gradients)
