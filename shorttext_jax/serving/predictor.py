"""A saved model as a function of Arrow batches, for Ray Data, Spark and the like."""

import dataclasses
import functools
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from shorttext_jax.data.dataset import Query
from shorttext_jax.data.formats import NEW_ROWS, wanted_columns
from shorttext_jax.data.tables import query_of, read_table
from shorttext_jax.estimators.messages import naming_arguments
from shorttext_jax.inference.labeller import Choice, Counts, Labeller, with_kept
from shorttext_jax.runs.model_folder import load_model, recorded_checksum
from shorttext_jax.util.errors import InputError

NEEDS_NEIGHBOURS = (
    "Rows of a graph affect each other, and a worker sees only its own. Use plain predict, whose "
    "--shard reads every row."
)


class Predictor:
    """Gives the columns of `predict` for a table, a record batch or an iterator of those.

    It pickles as its arguments, and each process loads the model once. Columns are found under the
    names that training used, unless `text_column` or `id_column` says otherwise.
    """

    @naming_arguments()
    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        top_k: int = 1,
        threshold: float | None = None,
        target_precision: float | None = None,
        back_off: bool = False,
        keep_columns: Sequence[str] = (),
        text_column: str | None = None,
        id_column: str | None = None,
    ) -> None:
        self._folder = Path(folder).expanduser().absolute()
        self._choice = Choice(top_k, threshold, target_precision, back_off)
        self._checksum = recorded_checksum(self._folder)
        self._kept = keep_columns.split(",") if isinstance(keep_columns, str) else keep_columns
        names = {"text_column": text_column, "id_column": id_column}
        self._reading: dict[str, Any] = {k: name for k, name in names.items() if name is not None}
        if text_column is not None:
            self._reading["text_columns"] = ""

    def __call__(self, rows: pa.Table | pa.RecordBatch | Iterable[pa.RecordBatch]) -> Any:
        if isinstance(rows, pa.Table):
            return self._table(rows)
        if isinstance(rows, pa.RecordBatch):
            table = self._table(pa.table(rows))
            return pa.record_batch(
                [column.combine_chunks() for column in table.columns], table.schema
            )
        if hasattr(rows, "keys") or isinstance(rows, str | list):
            raise InputError(
                f"Predictor takes Arrow batches, not a {type(rows).__name__}. Give Ray "
                'batch_format="pyarrow".'
            )
        return map(self, rows)

    def schema(self, of_input: pa.Schema) -> pa.Schema:
        """Returns the output's schema for this input schema. Spark needs it in advance."""
        return self._table(of_input.empty_table()).schema

    def label(self, query: Query) -> tuple[pa.Table, Counts]:
        """Labels a query that has already been read. It refuses rows that change the graph."""
        labeller = self._labeller()
        query = labeller.model.scorer.placed(query)
        if (graph := labeller.model.graph) and graph.changes_graph(query):
            raise InputError(f"A row has an id of the graph, with another text. {NEEDS_NEIGHBOURS}")
        return labeller.table(query)

    def _labeller(self) -> Labeller:
        return _loaded(self._folder, self._checksum, self._choice)

    @naming_arguments(of_estimator=False)
    def _table(self, rows: pa.Table) -> pa.Table:
        options = dataclasses.replace(self._labeller().model.options, **self._reading)
        if absent := [name for name in self._kept if name not in rows.column_names]:
            raise InputError(f"The batch has no column {absent[0]!r}. Check --keep_columns.")
        # A row of nulls is read and dropped, so that an empty batch still shows its columns.
        read = read_table(
            rows if len(rows) else rows.take(pa.nulls(1, pa.int64())),
            wanted_columns(options, NEW_ROWS),
            options,
            "The batch",
        )
        if len(rows) and len(read) != len(rows):
            raise InputError("The batch has lists of texts. Give one text a row.")
        table, _ = self.label(query_of(read.columns[: len(rows)]))
        return with_kept(table, {name: rows[name] for name in self._kept})


@functools.lru_cache(maxsize=4)
def _loaded(folder: Path, checksum: str, choice: Choice) -> Labeller:
    model = load_model(folder)
    if recorded_checksum(folder) != checksum:
        raise InputError(f"The model in {folder} has changed since the job began. Start it again.")
    return Labeller.of(model, choice)
