"""Builds a review: a table of the rows that are most worth a person's time."""

import dataclasses
import math
from pathlib import Path

import numpy as np
import pyarrow as pa

from shorttext_jax.data.assemble import assemble
from shorttext_jax.data.class_list import ClassList
from shorttext_jax.data.columns import Column, Kind, counted, folded
from shorttext_jax.data.corrections import Corrected, corrected, untaken_answers
from shorttext_jax.data.dataset import Dataset, LinkTables, Query
from shorttext_jax.data.kept_corrections import last_round
from shorttext_jax.data.label_sources import first_labels
from shorttext_jax.data.options import DataOptions
from shorttext_jax.data.review_format import (
    ADDED_COLUMNS,
    AUDIT,
    INFORMATIVE,
    LIKELY_WRONG,
    NAME_COLUMNS,
    REASONS,
    ReviewKey,
    labels_digest,
    review_name,
    text_digest,
)
from shorttext_jax.data.source_column import Source
from shorttext_jax.data.tables import Table, read_table
from shorttext_jax.experts.stack import Stack
from shorttext_jax.inference.classifier import Classifier
from shorttext_jax.inference.doubts import Suggestion
from shorttext_jax.inference.informative import RowPicker, audit_order
from shorttext_jax.inference.wrong_labels import likely_wrong
from shorttext_jax.runs.input_rows import InputRows, label_cells
from shorttext_jax.training.workspace import Workspace
from shorttext_jax.util.errors import InputError

# Random rows take a larger share of a review until this many rows can judge the model.
_ENOUGH_TO_JUDGE, _EARLY_AUDIT_SHARE, _LATER_AUDIT_SHARE = 120, 0.45, 0.2


@dataclasses.dataclass(frozen=True)
class Review:
    """Says what to review: for which model, how many `rows` at most, and for which `reason`."""

    model: Classifier
    rows: int = 100
    reason: str = ""

    def __post_init__(self) -> None:
        if not isinstance(self.model.scorer, Stack):
            name = self.model.config.name
            raise InputError(
                f"review needs a _plus model, which train gives by default; not {name}."
            )
        if self.rows < 1:
            raise InputError(f"--rows must be at least 1, not {self.rows}.")
        if folded(self.reason) not in ("", *REASONS):
            raise InputError(
                f"--reason must be {' or '.join(map(repr, REASONS))}, not {self.reason!r}."
            )

    def of(
        self,
        table: Table,
        options: DataOptions,
        links: LinkTables | None,
        workspace: Workspace,
        corrections: Corrected | None = None,
    ) -> tuple[pa.Table, np.ndarray, list[str]]:
        """Returns the review, the line in `table` of each of its rows, and the classes to offer.

        If `table` has been corrected, `corrections` is the result that it came from.
        """
        model = self.model
        multi_label = options.multi_label or model.multi_label
        options = dataclasses.replace(
            options,
            multi_label=multi_label,
            validation_share=0,
            test_share=0,
            aliases=model.aliases,
        )
        corrections = corrections or corrected(table, None, options, model.classes)
        paths = dict(zip(model.classes, model.taxonomy or (), strict=False))
        listed = ClassList(dict.fromkeys(model.classes, ""), paths)
        data, _ = assemble(table, options, None, model.classes, listed)
        if data.multi_label != model.multi_label:
            raise InputError(f"The model gives one label a row, and {table.origin} has several.")
        inputs = InputRows(table, options, data.classes)
        rows, labels = inputs.merged, inputs.labels.copy()
        query = model.scorer.placed(Query(data.texts, data.ids, links, data.columns))

        confirmed = set(rows.row_of_line[list(corrections.checked)].tolist())
        answers = list(map(model.aliases.of_correction, corrections.kept))
        by_machine = first_labels(data, answers).sources == Source.MACHINE
        by_reason = self._choose(data, query, workspace, confirmed, by_machine)
        for suggestion in by_reason[AUDIT]:  # A model's label would sway the person.
            labels[suggestion.row] = None if by_machine[suggestion.row] else labels[suggestion.row]
        found = [suggestion for kind in by_reason.values() for suggestion in kind]
        reasons = [reason for reason, kind in by_reason.items() for _ in kind]
        chosen = np.array([suggestion.row for suggestion in found], int)
        written_after = last_round(corrections.kept)
        keys = [
            ReviewKey(
                written_after,
                reason,
                suggestion_shown=reason != AUDIT,
                text_digest=text_digest(rows.texts[row]),
                shown_digest=labels_digest(labels[row]),
                data_digest=corrections.reader.data_digest(rows.first_line[row]),
            )
            for row, reason in zip(chosen, reasons, strict=True)
        ]
        added = (
            pa.array(reasons, pa.string()),
            label_cells(
                [
                    each.labels if reason != AUDIT else None
                    for each, reason in zip(found, reasons, strict=True)
                ],
                multi_label,
            ),
            pa.array(np.round([each.probability for each in found], 3), from_pandas=True),
            pa.array([""] * len(found), pa.string()),
            pa.array(map(str, keys), pa.string()),
        )
        shown = [labels[row] for row in chosen]
        columns = inputs.columns(chosen, shown)
        columns |= dict(zip(ADDED_COLUMNS, added, strict=True))
        if not model.names:
            return pa.table(columns), rows.first_line[chosen], data.classes
        columns = _with_names(columns, label_cells(shown, multi_label), model, options)
        names = model.aliases.names
        choices = [f"{c} - {names[c]}" if c in names else c for c in data.classes]
        return pa.table(columns), rows.first_line[chosen], choices

    def _choose(
        self,
        data: Dataset,
        query: Query,
        workspace: Workspace,
        confirmed: set[int],
        by_machine: np.ndarray,
    ) -> dict[str, list[Suggestion]]:
        """Returns the rows for each reason. Where one kind is scarce, the others fill its place."""
        wanted = [reason for reason in REASONS if folded(self.reason) in ("", reason)]
        wrong, new, audit = [], [], []
        if AUDIT in wanted:
            has_enough = np.sum(self.model.calibration.ranks == 0) >= _ENOUGH_TO_JUDGE
            share = _LATER_AUDIT_SHARE if has_enough else _EARLY_AUDIT_SHARE
            audit = audit_order(data, by_machine, self.model.config.seed)[: self.rows].tolist()
            audit = audit if self.reason else audit[: int(share * len(audit))]
        left = self.rows - len(audit)
        if LIKELY_WRONG in wanted:
            wrong = likely_wrong(self.model, data, query, workspace, by_machine)
            wrong = [each for each in wrong if each.row not in confirmed and each.row not in audit]
        if INFORMATIVE in wanted:
            count = left - min(len(wrong), left // 2)
            model = dataclasses.replace(self.model, scorer=self.model.scorer.cached_in(workspace))
            new = RowPicker.of(model, data).informative(model, data, query, count, audit)
        return {
            LIKELY_WRONG: wrong[: left - len(new)],
            INFORMATIVE: new,
            AUDIT: [Suggestion(row, [], math.nan) for row in audit],
        }


def require_no_new_answers(output: Path, current: Corrected) -> None:
    """Refuses to replace a review that holds answers which no run has taken."""
    if not output.is_file():
        return
    added = Column("added", "review_key", Kind.CELL, required=True, aliases=ADDED_COLUMNS[:2])
    try:
        read_table(output, [added], DataOptions(encoding=current.reader.options.encoding), "")
    except InputError:
        return  # it is no review
    try:
        if not (answers := untaken_answers(output, current)):
            return
        problem = f"It holds {counted(answers, 'answer')} that the run has not taken."
    except InputError as error:
        problem = f"It may hold answers that the run has not taken: {error}"
    raise InputError(
        f"{output} was not replaced. {problem} Give it to train as --corrections, delete it, or"
        " choose another --output."
    )


def _with_names(
    columns: dict[str, pa.Array], labels: pa.Array, model: Classifier, options: DataOptions
) -> dict[str, pa.Array]:
    """Adds the names of the `labels` after their column, and those of the suggestions likewise."""
    own, other, suggested = NAME_COLUMNS
    keys = {folded(name): name for name in columns}
    taken = {keys.get(folded(name)) for name in (other, suggested)}
    label = keys.get(folded(review_name(options.label_column)), "probability")
    after = {
        label: {other if own in keys else own: model.names_of(labels)},
        "suggested_label": {suggested: model.names_of(columns["suggested_label"])},
    }
    found: dict[str, pa.Array] = {}
    for name, cells in columns.items():
        found |= {f"input_{name}" if name in taken else name: cells} | after.get(name, {})
    return found
