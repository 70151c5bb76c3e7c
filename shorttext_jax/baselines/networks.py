"""What a baseline's network returns, and the classifier that most of them end in."""

from typing import NamedTuple

import flax.linen as nn
from jaxtyping import Array, Float

from shorttext_jax.layers.dropout import RowKeys, dropout

_HEAD_SITES = 100  # A network numbers its other dropout sites below this.


class Output(NamedTuple):
    logits: Float[Array, "rows classes"]
    features: Float[Array, "rows width"]
    losses: dict[str, Float[Array, " rows"]]  # any losses other than the class loss


class Head(nn.Module):
    """Applies dense ReLU layers of these widths and then the output layer, each after dropout."""

    classes: int
    dropout: float
    widths: tuple[int, ...] = ()

    @nn.compact
    def __call__(self, features: Float[Array, "rows width"], keys: RowKeys | None) -> Output:
        for number, width in enumerate(self.widths, 1):
            kept = dropout(features, self.dropout, keys, _HEAD_SITES + number)
            dense = nn.Dense(width, kernel_init=nn.initializers.he_normal(), name=f"dense_{number}")
            features = nn.relu(dense(kept))
        kept = dropout(features, self.dropout, keys, _HEAD_SITES)
        return Output(nn.Dense(self.classes, name="output")(kept), features, {})
