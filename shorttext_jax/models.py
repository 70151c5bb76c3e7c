"""The model table: the only place where the shared code knows a model's name."""

from collections.abc import Callable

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


MODELS: dict[str, Callable[[], type[ModelConfig]]] = {
    "pacs_plus": _pacs_plus,
    "gr_gcn_plus": _gr_gcn_plus,
    "pacs": _pacs,
    "gr_gcn": _gr_gcn,
    "student": _student,
}


def automatic_model(has_graph: bool) -> str:
    return "gr_gcn_plus" if has_graph else "pacs_plus"
