"""GR-GCN's settings. The defaults are the paper's, where it gives them."""

import dataclasses
from typing import TYPE_CHECKING, ClassVar

from shorttext_jax.training.config import ModelConfig, SideInput, inherited
from shorttext_jax.util.errors import InputError
from shorttext_jax.util.settings import setting

if TYPE_CHECKING:
    from shorttext_jax.data.dataset import Dataset

_MOST_ROWS_IN_FULL, _MINI_BATCH = 50_000, 512
_MAX_REGULARIZED_CLASSES = 20_000  # the Laplacian is dense: 1.6 GB at this size


@dataclasses.dataclass(frozen=True)
class LabelGraphConfig(ModelConfig):
    """The settings of the output graph and its regulariser."""

    graph_regularization: float = setting(
        1e-7, "λ, the weight of the output-graph regulariser. 0 is the plain GCN.", least=0
    )
    label_graph: str = setting(
        "cosine",
        "Join labels whose mean embeddings are alike, or that share a parent in the taxonomy.",
        choices=("cosine", "taxonomy"),
    )
    label_threshold: float = setting(
        0.7, "The cosine above which two labels are joined.", least=-1, below=1
    )

    @property
    def uses(self) -> set[SideInput]:
        return {"taxonomy"} if self.label_graph == "taxonomy" else set()

    def check(self, data: "Dataset") -> None:
        super().check(data)
        if self.label_graph == "taxonomy" and not data.taxonomy:
            raise InputError(
                "--label_graph=taxonomy needs paths such as 'A > B > C' in the training rows. "
                "Name their column with --taxonomy_column."
            )
        if self.graph_regularization and len(data.classes) > _MAX_REGULARIZED_CLASSES:
            raise InputError(
                f"The label graph takes at most {_MAX_REGULARIZED_CLASSES:,} classes, and there "
                f"are {len(data.classes):,}. Pass --graph_regularization=0."
            )


@dataclasses.dataclass(frozen=True)
class GRGCNConfig(LabelGraphConfig):
    name: ClassVar[str] = "gr_gcn"
    takes_noise: ClassVar[bool] = True

    epochs: int = inherited("epochs", 1000)
    patience: int = inherited("patience", 100)
    learning_rate: float = inherited("learning_rate", 0.1)
    dropout: float = inherited("dropout", 0.1)
    item_neighbours: int = setting(
        32, "Most rows that one item of --interactions joins a row to.", least=2
    )
    batch_size: int = setting(
        0,
        "Training rows in one update. 0 is all of them, as in the paper, or 512 of over 50,000.",
        least=0,
    )
    whiten: str = setting(
        "auto",
        "Decorrelate the node features, to need fewer updates. `auto` is with mini-batches.",
        choices=("auto", "yes", "no"),
    )

    def mini_batch(self, rows: int) -> int | None:
        """Returns the mini-batch size for this many training rows, or None for a full batch."""
        size = self.batch_size or (_MINI_BATCH if rows > _MOST_ROWS_IN_FULL else rows)
        return size if size < rows else None

    def whitens(self, rows: int) -> bool:
        return bool(self.mini_batch(rows)) if self.whiten == "auto" else self.whiten == "yes"

    @property
    def uses(self) -> set[SideInput]:
        return {"graph", *super().uses}
