"""The table of models: the one place that names them.

It is in the lowest layer, and finds their code in the higher layers by name, on first use.
"""

import pkgutil
from typing import Any, NamedTuple

_TEXTS, _GRAPHS = "shorttext_jax.estimators.text:TextEstimator", "gcn_jax.estimator:GraphEstimator"


class Model(NamedTuple):
    """Each class is imported on first use, so that --help and a student load no JAX."""

    config_path: str
    scorer_path: str
    estimator_path: str = _TEXTS  # A base class is given a subclass with the config's arguments.
    fit_path: str = ""  # The function that fits it, if that is not its scorer's `fit`.

    def config(self) -> Any:
        return pkgutil.resolve_name(self.config_path)

    def scorer(self) -> Any:
        return pkgutil.resolve_name(self.scorer_path)

    def fit(self) -> Any:
        return pkgutil.resolve_name(self.fit_path) if self.fit_path else self.scorer().fit

    def estimator(self) -> Any:
        return pkgutil.resolve_name(self.estimator_path)


def _baseline(package: str, config: str, scorer: str, estimator: str = _TEXTS) -> Model:
    return Model(f"{package}.baselines.config:{config}", f"{package}.baselines.{scorer}", estimator)


BASELINES = {
    "lda": _baseline("pacs_jax", "LDAConfig", "lda:LDAScorer"),
    "tmn": _baseline("pacs_jax", "TMNConfig", "tmn:TMNScorer"),
    "stcka": _baseline("pacs_jax", "STCKAConfig", "stcka:STCKAScorer"),
    "bert_st": _baseline("pacs_jax", "BertSTConfig", "bert:BertScorer"),
    "bert_stac": _baseline("pacs_jax", "BertSTACConfig", "bert:BertScorer"),
    "xlnet_st": _baseline("pacs_jax", "XLNetSTConfig", "xlnet:XLNetScorer"),
    "xlnet_stac": _baseline("pacs_jax", "XLNetSTACConfig", "xlnet:XLNetScorer"),
    "tfidf_lr": _baseline("gcn_jax", "TfidfLRConfig", "tfidf_lr:TfidfScorer"),
    "cnn_rand": _baseline("gcn_jax", "CNNRandConfig", "cnn:CNNScorer"),
    "cnn_non_static": _baseline("gcn_jax", "CNNNonStaticConfig", "cnn:PretrainedCNNScorer"),
    "char_cnn": _baseline("gcn_jax", "CharCNNConfig", "char_cnn:CharCNNScorer"),
    "lstm": _baseline("gcn_jax", "LSTMConfig", "lstm:LSTMScorer"),
    "bilstm": _baseline("gcn_jax", "BiLSTMConfig", "lstm:BiLSTMScorer"),
    "fasttext": _baseline("gcn_jax", "FastTextConfig", "fasttext:FastTextScorer"),
    "graph_cnn": _baseline("gcn_jax", "GraphCNNConfig", "graph_cnn:GraphCNNScorer"),
    "text_gcn": _baseline("gcn_jax", "TextGCNConfig", "text_gcn:TextGCNScorer"),
    "swem": _baseline("gcn_jax", "SWEMConfig", "swem:SWEMScorer"),
    "swem_gr_out": _baseline("gcn_jax", "SWEMGROutConfig", "swem:RegularizedSWEMScorer"),
    "gr_gcn_inp": Model(
        "gcn_jax.baselines.config:GRGCNInpConfig", "gcn_jax.scorer:GRGCNScorer", _GRAPHS
    ),
}
MODELS = {
    "pacs_plus": Model(
        "pacs_jax.plus.config:PACSPlusConfig",
        "pacs_jax.plus.stack:PACSPlus",
        "pacs_jax.estimator:PACSPlusClassifier",
        "shorttext_jax.experts.fitting:fit_stack",
    ),
    "gr_gcn_plus": Model(
        "gcn_jax.plus.config:GRGCNPlusConfig",
        "gcn_jax.plus.stack:GRGCNPlus",
        "gcn_jax.estimator:GRGCNPlusClassifier",
        "gcn_jax.plus.fitting:fit_graph_stack",
    ),
    "pacs": Model(
        "pacs_jax.config:PACSConfig",
        "pacs_jax.scorer:PACSScorer",
        "pacs_jax.estimator:PACSClassifier",
    ),
    "gr_gcn": Model(
        "gcn_jax.config:GRGCNConfig",
        "gcn_jax.scorer:GRGCNScorer",
        "gcn_jax.estimator:GRGCNClassifier",
    ),
    "student": Model(
        "shorttext_jax.student.config:StudentConfig",
        "shorttext_jax.student.scorer:StudentScorer",
        "shorttext_jax.student.estimator:StudentClassifier",
    ),
    **BASELINES,
}


def automatic_model(has_graph: bool) -> str:
    return "gr_gcn_plus" if has_graph else "pacs_plus"
