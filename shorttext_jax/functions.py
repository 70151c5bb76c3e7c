"""What the commands `discover`, `evaluate` and `ask` do with unlabelled rows, for Python."""

import contextlib
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from shorttext_jax.data.dataset import Query
from shorttext_jax.data.links import read_links
from shorttext_jax.data.memory import as_texts, table_of_columns
from shorttext_jax.data.options import DataOptions
from shorttext_jax.estimators.arguments import as_query
from shorttext_jax.estimators.base import Folder
from shorttext_jax.estimators.labels import label_names
from shorttext_jax.estimators.messages import naming_arguments
from shorttext_jax.inference.classifier import Classifier
from shorttext_jax.llm.settings import LlmSettings
from shorttext_jax.runs.model_folder import load_model
from shorttext_jax.runs.run_files import run_of
from shorttext_jax.util.errors import InputError

# The functions import the rest themselves, so that `shorttext_jax.Predictor` loads no JAX.
if TYPE_CHECKING:
    from shorttext_jax.runs.discovering import Discovery
    from shorttext_jax.runs.input_rows import InputRows

_log = logging.getLogger(__name__)


@naming_arguments()
def discover(
    X: Any,
    y: Any = None,
    *,
    groups: int = 0,
    workdir: Folder | None = None,
    split_class: str = "",
    encoder: str = "auto",
    context: Any = None,
    edges: Any = None,
    interactions: Any = None,
    **llm_settings: Any,
) -> "Discovery":
    """Groups the texts `X`, and returns their `groups`, `labels` and `classes`.

    The arguments are the flags of `shorttext discover`. With links, `X` is a table with `id`.
    """
    from shorttext_jax.runs.discovering import Discovery, Search
    from shorttext_jax.runs.known_rows import KnownRows

    settings = LlmSettings(**llm_settings) if llm_settings else None
    known = KnownRows.open(load_model(Path(workdir)), Path(workdir)) if workdir else None
    search = Search(groups or 0, known, split_class, encoder)
    rows, query = _rows(X, y, context, edges, interactions, known.model if known else None)
    if len(query.texts) < len(rows.table):
        raise InputError("X has an id twice. Give each row once, or leave out the ids.")
    found = Discovery.of(search, query, rows.merged.contexts, rows.labels)
    if settings:
        from shorttext_jax.llm.group_names import named_by

        found = named_by(settings, found, known)
    return found


@naming_arguments()
def drift(
    X: Any, workdir: Folder, *, edges: Any = None, interactions: Any = None
) -> dict[str, Any]:
    """Returns what `shorttext evaluate` prints for the unlabelled texts `X`."""
    from shorttext_jax.runs.drift import Drift
    from shorttext_jax.runs.known_rows import KnownRows

    known = KnownRows.open(load_model(Path(workdir)), Path(workdir))
    _, query = _rows(X, None, None, edges, interactions, known.model)
    found = Drift.of(known, query, "X")
    return {"rows": found.rows} | found.metrics(known.model.classes)


@naming_arguments()
def ask(
    X: Any,
    y: Any = None,
    *,
    workdir: Folder,
    rows: int = 300,
    context: Any = None,
    corrections: Any = None,
    edges: Any = None,
    interactions: Any = None,
    **llm_settings: Any,
) -> pa.Table:
    """Has a language model label `rows` of the texts `X`, and returns `fit`'s `corrections`.

    `llm_settings` are `llm`, `llm_url` and the like, as for `shorttext ask`.
    """
    from shorttext_jax.llm.asking import Asking
    from shorttext_jax.llm.client import LanguageModel
    from shorttext_jax.llm.journal import JOURNAL, Journal
    from shorttext_jax.llm.questions import Questions
    from shorttext_jax.runs.origin import Origin

    settings, origin = LlmSettings(**llm_settings), Origin.open(Path(workdir), None)
    inputs, query = _rows(X, y, context, edges, interactions, origin.model)
    questions = Questions.of(origin, inputs, query.links, corrections, settings.llm, rows)
    with contextlib.closing(LanguageModel(settings)) as llm:
        asking = Asking(questions, llm, Journal(run_of(Path(workdir)) / JOURNAL))
        _log.info(asking.announcement())
        asking.run()
    _log.info(" ".join(asking.summary()))
    return asking.table()


def _rows(
    X: Any, y: Any, context: Any, edges: Any, interactions: Any, model: Classifier | None
) -> tuple["InputRows", Query]:
    from shorttext_jax.runs.input_rows import InputRows

    trained = model.options if model else DataOptions()
    query = as_query(X, trained)
    names = label_names([None] * len(query.texts) if y is None else y).names
    contexts = None if context is None else as_texts(context, "context")
    table = table_of_columns(
        query.texts, names, ids=query.ids, contexts=contexts, features=query.columns
    )
    options = DataOptions(
        exact_labels=trained.exact_labels,
        feature_columns=trained.feature_columns,
        multi_label=bool(model and model.multi_label),
        aliases=model.aliases if model else None,
    )
    rows = InputRows(table, options, model.classes if model else [])
    return rows, rows.query(read_links(edges, interactions, DataOptions()))
