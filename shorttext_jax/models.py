"""The model table: the only place where the shared code knows a model's name."""

from collections.abc import Callable
from types import ModuleType

from shorttext_jax.config import ModelConfig


def _pacs() -> type[ModelConfig]:
    from pacs_jax.config import PACSConfig

    return PACSConfig


def _gr_gcn() -> type[ModelConfig]:
    from gcn_jax.config import GRGCNConfig

    return GRGCNConfig


def _pacs_plus() -> type[ModelConfig]:
    from pacs_jax.plus.config import PACSPlusConfig

    return PACSPlusConfig


def _gr_gcn_plus() -> type[ModelConfig]:
    from gcn_jax.plus.config import GRGCNPlusConfig

    return GRGCNPlusConfig


def _student() -> type[ModelConfig]:
    from shorttext_jax.student.config import StudentConfig

    return StudentConfig


def _pacs_baselines() -> ModuleType:
    from pacs_jax.baselines import config

    return config


def _gcn_baselines() -> ModuleType:
    from gcn_jax.baselines import config

    return config


BASELINES: dict[str, Callable[[], type[ModelConfig]]] = {
    "lda": lambda: _pacs_baselines().LDAConfig,
    "tmn": lambda: _pacs_baselines().TMNConfig,
    "stcka": lambda: _pacs_baselines().STCKAConfig,
    "bert_st": lambda: _pacs_baselines().BertSTConfig,
    "bert_stac": lambda: _pacs_baselines().BertSTACConfig,
    "xlnet_st": lambda: _pacs_baselines().XLNetSTConfig,
    "xlnet_stac": lambda: _pacs_baselines().XLNetSTACConfig,
    "tfidf_lr": lambda: _gcn_baselines().TfidfLRConfig,
    "cnn_rand": lambda: _gcn_baselines().CNNRandConfig,
    "cnn_non_static": lambda: _gcn_baselines().CNNNonStaticConfig,
    "char_cnn": lambda: _gcn_baselines().CharCNNConfig,
    "lstm": lambda: _gcn_baselines().LSTMConfig,
    "bilstm": lambda: _gcn_baselines().BiLSTMConfig,
    "fasttext": lambda: _gcn_baselines().FastTextConfig,
    "graph_cnn": lambda: _gcn_baselines().GraphCNNConfig,
    "text_gcn": lambda: _gcn_baselines().TextGCNConfig,
    "swem": lambda: _gcn_baselines().SWEMConfig,
    "swem_gr_out": lambda: _gcn_baselines().SWEMGROutConfig,
    "gr_gcn_inp": lambda: _gcn_baselines().GRGCNInpConfig,
}
MODELS: dict[str, Callable[[], type[ModelConfig]]] = {
    "pacs_plus": _pacs_plus,
    "gr_gcn_plus": _gr_gcn_plus,
    "pacs": _pacs,
    "gr_gcn": _gr_gcn,
    "student": _student,
    **BASELINES,
}


def automatic_model(has_graph: bool) -> str:
    return "gr_gcn_plus" if has_graph else "pacs_plus"
