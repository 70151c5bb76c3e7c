"""LSTMs over padded batches."""

import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

State = tuple[Float[Array, "rows hidden"], Float[Array, "rows hidden"]]
"""Holds an LSTM's cell and its last output."""


def _update(gates: Array, state: State, present: Array) -> tuple[State, Array]:
    """Returns the next state and the output. At padding, the state stays and the output is zero."""
    cell, output = state
    write, forget, candidate, read = jnp.split(gates, 4, axis=-1)
    # The 1 starts the forget gate open.
    new_cell = nn.sigmoid(forget + 1) * cell + nn.sigmoid(write) * jnp.tanh(candidate)
    new_output = nn.sigmoid(read) * jnp.tanh(new_cell)
    state = jnp.where(present, new_cell, cell), jnp.where(present, new_output, output)
    return state, jnp.where(present, new_output, 0)


def _run(reverse: bool, recurrent: Array, driven: Array, start: State, mask: Array) -> Any:
    """Returns the last state, and then each step's output, gates and incoming state."""

    def step(state: State, now: tuple[Array, Array]) -> tuple[State, tuple[Any, ...]]:
        gates = now[0] + state[1] @ recurrent
        after, output = _update(gates, state, now[1])
        return after, (output, gates, state)

    return jax.lax.scan(step, start, (driven, mask), reverse=reverse)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _recur(reverse: bool, *inputs: Any) -> tuple[State, Array]:
    end, (outputs, _, _) = _run(reverse, *inputs)
    return end, outputs


@_recur.defjvp
def _derivative(reverse: bool, inputs: tuple[Any, ...], changes: tuple[Any, ...]) -> Any:
    """Differentiates the recurrence, with one product by the recurrent weights for all steps.

    JAX's default derivative would take that product once in each step.
    """
    end, (outputs, gates, states) = _run(reverse, *inputs)
    (recurrent, _, _, mask), (in_recurrent, in_driven, in_start, _) = inputs, changes
    # Without the barrier, each backward step would transpose the weights again.
    transposed = jax.lax.optimization_barrier(recurrent.T)

    # Recomputing the gates is cheaper than keeping a dozen arrays for each step.
    @functools.partial(jax.checkpoint, prevent_cse=False)
    def step(in_state: State, now: tuple[Any, ...]) -> tuple[State, Array]:
        gates, state, present, in_drive = now
        in_gates = in_drive + jnp.inner(in_state[1], transposed)
        update = functools.partial(_update, present=present)
        return jax.jvp(update, (gates, state), (in_gates, in_state))[1]

    steps = gates, states, mask, in_driven + states[1] @ in_recurrent
    return (end, outputs), jax.lax.scan(step, in_start, steps, reverse=reverse)


class LSTM(nn.Module):
    """Runs an LSTM in one direction. Its gates are ordered input, forget, candidate, output."""

    hidden_size: int
    reverse: bool = False

    @nn.compact
    def __call__(
        self,
        inputs: Float[Array, "rows steps width"],
        mask: Bool[Array, "rows steps"],
        start: State | None = None,
    ) -> tuple[Float[Array, "rows steps hidden"], State]:
        """Returns the outputs and the last state. Padding keeps the state, and outputs zero."""
        size = self.hidden_size
        recurrent = self.param("recurrent", nn.initializers.orthogonal(), (size, 4 * size))
        # One large product for all steps is faster than a small one inside the scan.
        driven = nn.Dense(4 * size, name="input")(inputs.swapaxes(0, 1))

        if start is None:
            start = jnp.zeros((len(inputs), size)), jnp.zeros((len(inputs), size))
        end, outputs = _recur(self.reverse, recurrent, driven, start, mask.T[..., None])
        return outputs.swapaxes(0, 1), end


class BiLSTM(nn.Module):
    """Runs a forward and a backward LSTM, and joins their outputs at each step."""

    hidden_size: int

    @nn.compact
    def __call__(
        self,
        inputs: Float[Array, "rows steps width"],
        mask: Bool[Array, "rows steps"],
        start: tuple[State, State] | None = None,
    ) -> tuple[Float[Array, "rows steps both"], tuple[State, State]]:
        forward_start, backward_start = start or (None, None)
        forward_lstm = LSTM(self.hidden_size, name="forward")
        backward_lstm = LSTM(self.hidden_size, reverse=True, name="backward")
        forward, forward_end = forward_lstm(inputs, mask, forward_start)
        backward, backward_end = backward_lstm(inputs, mask, backward_start)
        return jnp.concatenate([forward, backward], axis=-1), (forward_end, backward_end)
