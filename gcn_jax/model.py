"""The two-layer GCN of Kipf and Welling, as GR-GCN (Tayal et al., 2020) uses it."""

import flax.linen as nn
import jraph
from jaxtyping import Array, Float

from gcn_jax.message_passing import propagate
from shorttext_jax.layers.dropout import Dropout, RowKeys, dropout


class GCN(nn.Module):
    """Computes Â relu(Â X W₁ + b₁) W₂ + b₂, on a graph from `normalized_graph`."""

    classes: int
    hidden_size: int = 128
    dropout: float = 0.1

    def setup(self) -> None:
        self.hidden = nn.Dense(self.hidden_size, kernel_init=nn.initializers.glorot_uniform())
        self.output = nn.Dense(self.classes, kernel_init=nn.initializers.glorot_uniform())
        self.drop = Dropout(self.dropout)

    def __call__(
        self, graph: jraph.GraphsTuple, *, train: bool = False
    ) -> Float[Array, "nodes classes"]:
        """Returns every node's logits. On a large graph, call `encode` and project fewer rows."""
        return self.output(self.encode(smooth_features(graph), train=train))

    def encode(
        self, smoothed: jraph.GraphsTuple, *, train: bool = False
    ) -> Float[Array, "nodes hidden"]:
        """Runs both layers except the projection to classes, which is costly with many classes."""
        hidden = nn.relu(self.hidden(self.drop(smoothed.nodes, deterministic=not train)))
        return propagate(smoothed, self.drop(hidden, deterministic=not train))

    def encode_sampled(
        self,
        neighbours: Float[Array, "rows sampled width"],
        weights: Float[Array, "rows sampled"],
        keys: RowKeys | None = None,
    ) -> Float[Array, "rows hidden"]:
        """Estimates `encode` for some nodes, from neighbours' rows of Â X and edge weights."""
        hidden = nn.relu(self.hidden(dropout(neighbours, self.dropout, keys, site=0)))
        return (dropout(hidden, self.dropout, keys, site=1) * weights[..., None]).sum(axis=1)


def smooth_features(graph: jraph.GraphsTuple) -> jraph.GraphsTuple:
    """Returns the graph with Â X as its nodes. It has no parameters, so training runs it once."""
    return graph._replace(nodes=propagate(graph, graph.nodes))
