"""GR-GCN+'s settings."""

import dataclasses
from typing import TYPE_CHECKING, ClassVar

from gcn_jax.config import GRGCNConfig
from shorttext_jax.config import PlusConfig, SideInput, inherited, setting

if TYPE_CHECKING:
    from shorttext_jax.estimator import Estimator
    from shorttext_jax.scorer import Scorer


@dataclasses.dataclass(frozen=True)
class GRGCNPlusConfig(PlusConfig):
    name: ClassVar[str] = "gr_gcn_plus"

    epochs: int = inherited("epochs", 15)
    patience: int = inherited("patience", 5)
    learning_rate: float = inherited("learning_rate", 5e-3)
    dropout: float = inherited("dropout", 0.0)
    hidden_size: int = inherited("hidden_size", 32)
    candidates: int = setting(24, "Classes that the network compares for each row.", least=1)
    edge_dropout: float = setting(
        0.25, "Share of training rows that are shown without their edges.", least=0, below=1
    )
    label_sharing: bool = setting(
        True, "Help rare classes with their own names and their siblings in the taxonomy."
    )
    item_neighbours: int = inherited("item_neighbours", 32, GRGCNConfig)

    @property
    def uses(self) -> set[SideInput]:
        return {"graph", "context", "taxonomy"} if self.label_sharing else {"graph", "context"}

    def scorer_class(self) -> type["Scorer"]:
        from gcn_jax.plus.scorer import GRGCNPlusScorer

        return GRGCNPlusScorer

    def estimator_class(self) -> type["Estimator"]:
        from gcn_jax.estimator import GRGCNPlusClassifier

        return GRGCNPlusClassifier
