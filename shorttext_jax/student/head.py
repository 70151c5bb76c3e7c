"""The student's classifier, written once for training in JAX and for predicting in NumPy."""

from typing import Any

from shorttext_jax.util.storage import Parts


def classify(head: Parts, vectors: Any) -> Any:
    """Logits from the texts' vectors."""
    hidden = (vectors @ head["hidden"] + head["hidden_bias"]).clip(min=0)
    return (vectors + hidden @ head["back"]) @ head["output"] + head["output_bias"]
