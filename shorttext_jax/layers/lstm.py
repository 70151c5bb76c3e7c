"""LSTMs over padded batches."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

State = tuple[Float[Array, "rows hidden"], Float[Array, "rows hidden"]]
"""The cell and the output."""

_KEEP_PRODUCTS = jax.checkpoint_policies.dots_saveable


class LSTM(nn.Module):
    """One direction, with gates in the order input, forget, candidate, output."""

    hidden_size: int
    reverse: bool = False

    @nn.compact
    def __call__(
        self,
        inputs: Float[Array, "rows steps width"],
        mask: Bool[Array, "rows steps"],
        start: State | None = None,
    ) -> tuple[Float[Array, "rows steps hidden"], State]:
        """Padding leaves the state as it is and gives zero outputs."""
        size = self.hidden_size
        recurrent = self.param("recurrent", nn.initializers.orthogonal(), (size, 4 * size))
        # One large product for all steps is faster than a small one inside the scan.
        driven = nn.Dense(4 * size, name="input")(inputs.swapaxes(0, 1))

        # Otherwise the backward pass keeps a dozen arrays a step, which costs more than the gates.
        @functools.partial(jax.checkpoint, policy=_KEEP_PRODUCTS, prevent_cse=False)
        def step(state: State, now: tuple[Array, Array]) -> tuple[State, Array]:
            (cell, output), (drive, present) = state, now
            write, forget, candidate, read = jnp.split(drive + output @ recurrent, 4, axis=-1)
            # The 1 starts the forget gate open.
            new_cell = nn.sigmoid(forget + 1) * cell + nn.sigmoid(write) * jnp.tanh(candidate)
            new_output = nn.sigmoid(read) * jnp.tanh(new_cell)
            state = jnp.where(present, new_cell, cell), jnp.where(present, new_output, output)
            return state, jnp.where(present, new_output, 0)

        if start is None:
            start = jnp.zeros((len(inputs), size)), jnp.zeros((len(inputs), size))
        end, outputs = jax.lax.scan(step, start, (driven, mask.T[..., None]), reverse=self.reverse)
        return outputs.swapaxes(0, 1), end


class BiLSTM(nn.Module):
    """A forward and a backward LSTM, with their outputs side by side."""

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
