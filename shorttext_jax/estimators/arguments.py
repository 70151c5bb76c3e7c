"""An estimator's arguments, as the rows and weights that a run takes."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from shorttext_jax.data.columns import listing
from shorttext_jax.data.dataset import Cells, LinkTables, Query
from shorttext_jax.data.formats import feature_columns, wanted_columns
from shorttext_jax.data.labels import label_key
from shorttext_jax.data.memory import as_texts, table_of_columns
from shorttext_jax.data.options import DataOptions
from shorttext_jax.data.tables import Table, feature_cells, read_table
from shorttext_jax.util.errors import InputError


def row_weights(sample_weight: Any, rows: int) -> np.ndarray:
    weights = np.ones(rows) if sample_weight is None else np.asarray(sample_weight, float)
    weights = weights[:, 0] if weights.shape == (rows, 1) else weights
    if weights.shape != (rows,) or not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError(f"sample_weight must be {rows:,} numbers, one a row, none negative.")
    return weights


def training_table(
    query: Query,
    labels: list[list[str] | None],
    sample_weight: Any,
    by_class: Mapping[Any, Any] | None,
    **columns: Any,
) -> Table:
    """Returns `fit`'s arguments as a table. A row of weight 0 is unlabelled."""
    weights = row_weights(sample_weight, len(labels))
    weights = weights if by_class is None else weights * _class_weights(by_class, labels)
    is_weighted = by_class is not None or sample_weight is not None
    cells = {name: as_texts(values, name) for name, values in columns.items() if values is not None}
    return table_of_columns(
        query.texts,
        [row if weight else None for row, weight in zip(labels, weights, strict=True)],
        features=query.columns,
        ids=query.ids,
        contexts=cells.get("context"),
        split=cells.get("split"),
        taxonomy=cells.get("taxonomy"),
        weights=np.where(weights, weights, 1).tolist() if is_weighted else None,
    )


def _class_weights(by_class: Mapping[Any, Any], labels: list[list[str] | None]) -> np.ndarray:
    """Returns each row's weight: 1 for a class that is not named, and the mean for several."""
    if not all(isinstance(w, numbers.Real) and 0 <= float(w) < np.inf for w in by_class.values()):
        raise InputError("The values of class_weight must be numbers, none negative.")
    weight = {label_key(str(name)): value for name, value in by_class.items()}
    keys = {name: label_key(name) for row in labels for name in row or ()}
    # As in scikit-learn, a class may be absent, as from a fold, if all that are present are named.
    if (unknown := weight.keys() - keys.values()) and set(keys.values()) - weight.keys():
        raise InputError(f"class_weight names {listing(sorted(unknown))}, which y does not have.")
    return np.array(
        [np.mean([weight.get(keys[n], 1) for n in row]) if row else 1 for row in labels]
    )


def as_query(
    X: Any, options: DataOptions, ids: Any = None, links: LinkTables | None = None
) -> Query:
    """Reads `X`: texts, or a table with `text` or `text_columns`, any features and perhaps `id`."""
    names = list(getattr(X, "column_names", getattr(X, "columns", ())))
    columns = _cells(X, options, names)
    if names and options.text_columns:
        ids = X["id"] if ids is None and "id" in names else ids
        wanted = wanted_columns(options, ("text",))
        X = read_table(X, wanted, options, "X").strings("text")
    elif names:
        if "text" not in names and len(names) > 1:
            raise InputError(f"X is a table without a column 'text'. It has {names}.")
        ids = X["id"] if ids is None and "id" in names and len(names) > 1 else ids
        X = X["text" if "text" in names else names[0]]
    texts, ids = as_texts(X, "X"), None if ids is None else as_texts(ids, "ids")
    if ids is not None and len(ids) != len(texts):
        raise InputError(f"There are {len(texts):,} texts but {len(ids):,} ids.")
    return Query(texts, ids, links, columns)


def _cells(X: Any, options: DataOptions, names: Sequence[Any]) -> Cells:
    if not (wanted := feature_columns(options)):
        return {}
    if not names:
        others = listing(column.name for column in wanted)
        raise InputError(f"X must be a table with the columns 'text' and {others}.")
    return feature_cells(read_table(X, wanted, options, "X").columns)
