"""The student's classifier, written once for JAX, NumPy and ONNX."""

from collections.abc import Callable
from typing import Any

from shorttext_jax.util.storage import Parts


def classify(
    head: Parts, vectors: Any, relu: Callable[[Any], Any] = lambda x: x.clip(min=0)
) -> Any:
    """Returns the logits for the texts' vectors."""
    hidden = relu(vectors @ head["hidden"] + head["hidden_bias"])
    return (vectors + hidden @ head["back"]) @ head["output"] + head["output_bias"]
