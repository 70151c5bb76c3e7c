"""GR-GCN: learning from a graph of related texts and a graph of labels."""

from typing import TYPE_CHECKING

from shorttext_jax.util import lazy

if TYPE_CHECKING:
    from gcn_jax.estimator import GRGCNClassifier, GRGCNPlusClassifier
    from gcn_jax.input_graph import interaction_graph, normalized_graph
    from gcn_jax.label_graph import cosine_label_graph, laplacian, taxonomy_label_graph
    from gcn_jax.message_passing import propagate
    from gcn_jax.model import GCN, smooth_features
    from gcn_jax.regularizer import output_graph_penalty

__all__ = [
    "GCN",
    "GRGCNClassifier",
    "GRGCNPlusClassifier",
    "cosine_label_graph",
    "interaction_graph",
    "laplacian",
    "normalized_graph",
    "output_graph_penalty",
    "propagate",
    "smooth_features",
    "taxonomy_label_graph",
]
__getattr__ = lazy.exports(
    __name__,
    __all__,
    ["message_passing", "model", "regularizer", "input_graph", "label_graph", "estimator"],
)
