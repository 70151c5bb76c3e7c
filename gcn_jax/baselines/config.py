"""The settings of GR-GCN's baselines. docs/baselines.md says where sizes depart from the papers."""

import dataclasses
from typing import ClassVar

from gcn_jax.config import GRGCNConfig, LabelGraphConfig
from shorttext_jax.baselines.config import BaselineConfig, NetworkConfig
from shorttext_jax.training.config import inherited
from shorttext_jax.util.settings import setting


@dataclasses.dataclass(frozen=True)
class TfidfLRConfig(BaselineConfig):
    """Logistic regression on TF-IDF words."""

    name: ClassVar[str] = "tfidf_lr"
    takes_noise: ClassVar[bool] = True
    ignores = "patience", "learning_rate", "dropout", "hidden_size", "embedding_size"

    epochs: int = setting(200, "Most iterations of the solver.", least=1)
    inverse_penalty: float = setting(30.0, "C: larger fits the rows closer.", above=0)
    min_count: int = setting(5, "Words that occur less often are left out.", least=1)


@dataclasses.dataclass(frozen=True)
class CNNRandConfig(NetworkConfig):
    """Kim's CNN on word vectors that start at random."""

    name: ClassVar[str] = "cnn_rand"

    hidden_size: int = inherited("hidden_size", 100)
    learning_rate: float = inherited("learning_rate", 0.002)


@dataclasses.dataclass(frozen=True)
class CNNNonStaticConfig(CNNRandConfig):
    """Kim's CNN on word vectors that start as FastText's."""

    name: ClassVar[str] = "cnn_non_static"


@dataclasses.dataclass(frozen=True)
class CharCNNConfig(NetworkConfig):
    """Zhang et al.'s CNN on characters."""

    name: ClassVar[str] = "char_cnn"

    embedding_size: int = inherited("embedding_size", 16)
    # With larger steps, a few thousand rows leave it at the largest class for many epochs.
    learning_rate: float = inherited("learning_rate", 3e-4)
    dropout: float = inherited("dropout", 0.1)
    max_length: int = setting(81, "Characters read of a text.", least=1)


@dataclasses.dataclass(frozen=True)
class LSTMConfig(NetworkConfig):
    """An LSTM's last output, on word vectors that start as FastText's."""

    name: ClassVar[str] = "lstm"

    hidden_size: int = inherited("hidden_size", 256)
    learning_rate: float = inherited("learning_rate", 0.003)


@dataclasses.dataclass(frozen=True)
class BiLSTMConfig(LSTMConfig):
    """An LSTM's last output in each direction, on word vectors that start as FastText's."""

    name: ClassVar[str] = "bilstm"


@dataclasses.dataclass(frozen=True)
class FastTextConfig(NetworkConfig):
    """Joulin et al.'s linear classifier on the mean vector of words and word pairs."""

    name: ClassVar[str] = "fasttext"
    ignores = ("hidden_size",)

    embedding_size: int = inherited("embedding_size", 100)
    learning_rate: float = inherited("learning_rate", 0.01)
    dropout: float = inherited("dropout", 0.0)


@dataclasses.dataclass(frozen=True)
class GraphCNNConfig(NetworkConfig):
    """Defferrard et al.'s Chebyshev filters over a graph of words."""

    name: ClassVar[str] = "graph_cnn"

    hidden_size: int = inherited("hidden_size", 4)
    learning_rate: float = inherited("learning_rate", 0.003)
    graph_words: int = setting(3000, "How many of the commonest words are nodes.", least=1)


@dataclasses.dataclass(frozen=True)
class TextGCNConfig(BaselineConfig):
    """Yao et al.'s GCN over a graph of texts and words."""

    name: ClassVar[str] = "text_gcn"
    ignores = ("embedding_size",)

    epochs: int = inherited("epochs", 200)
    patience: int = inherited("patience", 10)
    learning_rate: float = inherited("learning_rate", 0.02)
    hidden_size: int = inherited("hidden_size", 200)


@dataclasses.dataclass(frozen=True)
class SWEMConfig(NetworkConfig):
    """Three dense layers, each twice as wide as the one before, on the mean FastText vector."""

    name: ClassVar[str] = "swem"
    takes_noise: ClassVar[bool] = True

    epochs: int = inherited("epochs", 60)
    patience: int = inherited("patience", 5)
    hidden_size: int = inherited("hidden_size", 256)
    dropout: float = inherited("dropout", 0.1)


@dataclasses.dataclass(frozen=True)
class SWEMGROutConfig(SWEMConfig, LabelGraphConfig):
    """SWEM with GR-GCN's output-graph regulariser."""

    name: ClassVar[str] = "swem_gr_out"
    uses = LabelGraphConfig.uses


@dataclasses.dataclass(frozen=True)
class GRGCNInpConfig(GRGCNConfig):
    """GR-GCN with its input graph alone."""

    name: ClassVar[str] = "gr_gcn_inp"

    graph_regularization: float = setting(0.0, "This model has no regulariser.", choices=(0.0,))
