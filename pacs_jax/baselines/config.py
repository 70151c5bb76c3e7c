"""The settings of PACS's baselines. docs/baselines.md says where sizes depart from its Table 3."""

import dataclasses
from typing import TYPE_CHECKING, ClassVar

from shorttext_jax.baselines.config import NetworkConfig
from shorttext_jax.experts.config import PlusConfig
from shorttext_jax.training.config import SideInput, inherited
from shorttext_jax.util.settings import setting

if TYPE_CHECKING:
    from shorttext_jax.data.dataset import Dataset


@dataclasses.dataclass(frozen=True)
class _WithContext(NetworkConfig):
    embedding_size: int = inherited("embedding_size", 300)
    dense_size: int = setting(64, "Width of the classifier's hidden layer.", least=1)

    @property
    def uses(self) -> set[SideInput]:
        return {"context"}


@dataclasses.dataclass(frozen=True)
class LDAConfig(_WithContext):
    """A dense classifier on the mean of the words' LDA topics."""

    name: ClassVar[str] = "lda"
    ignores = "hidden_size", "embedding_size"

    topics: int = setting(100, "How many topics there are.", least=1)
    dense_size: int = inherited("dense_size", 128, _WithContext)
    dropout: float = inherited("dropout", 0.0)
    learning_rate: float = inherited("learning_rate", 0.003)


@dataclasses.dataclass(frozen=True)
class TMNConfig(_WithContext):
    """Zeng et al.'s Topic Memory Network."""

    name: ClassVar[str] = "tmn"

    topics: int = inherited("topics", 50, LDAConfig)


@dataclasses.dataclass(frozen=True)
class STCKAConfig(_WithContext):
    """Chen et al.'s knowledge-powered attention."""

    name: ClassVar[str] = "stcka"

    concepts: str = setting(
        "", "A table of word and concept. Without one, they come from the contexts."
    )

    def check(self, data: "Dataset") -> None:
        super().check(data)
        self.file_contents()

    def file_contents(self) -> object:
        from pacs_jax.baselines.concepts import read_concepts

        return read_concepts(self.concepts) if self.concepts else None


@dataclasses.dataclass(frozen=True)
class _FineTuned(NetworkConfig):
    ignores = "hidden_size", "embedding_size"

    epochs: int = inherited("epochs", 6)
    patience: int = inherited("patience", 2)
    dropout: float = inherited("dropout", 0.2)
    dense_size: int = inherited("dense_size", 64, _WithContext)


@dataclasses.dataclass(frozen=True)
class _AlsoOnContext(_FineTuned):
    context_share: float = setting(
        0.5, "Share of the batches in which each text is followed by its context.", least=0, most=1
    )

    @property
    def uses(self) -> set[SideInput]:
        return {"context"}


@dataclasses.dataclass(frozen=True)
class BertSTConfig(_FineTuned):
    """BERT, fine-tuned on the short text."""

    name: ClassVar[str] = "bert_st"
    encoder_family = "a BERT"

    encoder: str = setting(PlusConfig.encoder, "A BERT's Hugging Face name or folder.")
    learning_rate: float = inherited("learning_rate", 0.0001)


@dataclasses.dataclass(frozen=True)
class BertSTACConfig(BertSTConfig, _AlsoOnContext):
    """BERT, fine-tuned on the short text and its context."""

    name: ClassVar[str] = "bert_stac"


@dataclasses.dataclass(frozen=True)
class XLNetSTConfig(_FineTuned):
    """XLNet, fine-tuned in PyTorch on the short text."""

    name: ClassVar[str] = "xlnet_st"
    encoder_family = "an XLNet"

    encoder: str = setting("xlnet/xlnet-base-cased", "An XLNet's Hugging Face name or folder.")
    learning_rate: float = inherited("learning_rate", 3e-05)


@dataclasses.dataclass(frozen=True)
class XLNetSTACConfig(XLNetSTConfig, _AlsoOnContext):
    """XLNet, fine-tuned in PyTorch on the short text and its context."""

    name: ClassVar[str] = "xlnet_stac"
