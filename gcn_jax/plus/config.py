"""GR-GCN+'s settings."""

import dataclasses
from typing import ClassVar

from gcn_jax.config import GRGCNConfig
from shorttext_jax.experts.config import PlusConfig
from shorttext_jax.training.config import SideInput, inherited
from shorttext_jax.util.settings import setting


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
    item_neighbours: int = inherited("item_neighbours", 32, GRGCNConfig)

    @property
    def uses(self) -> set[SideInput]:
        return {"graph", *super().uses}

    @property
    def network_size(self) -> int:
        """`hidden_size` is the ranker's, which is far too small for a fine-tuned encoder's head."""
        return 8 * self.hidden_size
