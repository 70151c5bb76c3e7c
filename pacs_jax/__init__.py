"""PACS: learning from long context that exists only at training time."""

from typing import TYPE_CHECKING

from shorttext_jax.util import lazy

if TYPE_CHECKING:
    from pacs_jax.estimator import PACSClassifier, PACSPlusClassifier
    from pacs_jax.losses import (
        hinge_loss,
        info_nce_loss,
        kl_loss,
        reverse_kl_loss,
        token_cross_entropy_loss,
    )
    from pacs_jax.model import PACS, AttentiveBiLSTM, PredictionHead

__all__ = [
    "PACS",
    "AttentiveBiLSTM",
    "PACSClassifier",
    "PACSPlusClassifier",
    "PredictionHead",
    "hinge_loss",
    "info_nce_loss",
    "kl_loss",
    "reverse_kl_loss",
    "token_cross_entropy_loss",
]
__getattr__ = lazy.exports(__name__, __all__, ["losses", "model", "estimator"])
