"""What a data set holds, and what in it deserves a warning."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from shorttext_jax.data.columns import counted, listing, shown
from shorttext_jax.data.dataset import Dataset, Split
from shorttext_jax.data.numbers import ColumnReading


@dataclasses.dataclass(frozen=True)
class Summary:
    """What `train` prints about its data before it starts."""

    facts: list[str]
    notes: list[str]  # on the labels that were merged or dropped, and on unused columns
    left_out: list[str]
    warnings: list[str]

    def lines(self) -> list[str]:
        return [*self.facts, *self.notes, *(f"Left out: {what}" for what in self.left_out)]


def summarise(
    dataset: Dataset,
    lines: int,
    notes: list[str],
    left_out: list[str],
    warnings: list[str],
    known: Sequence[str] = (),
) -> Summary:
    """Describes a data set. `lines` is the number of rows before those of one id were merged.

    `known` are the classes that an earlier model has learnt already.
    """
    rows, training = len(dataset.texts), dataset.rows(Split.TRAIN)
    class_sizes = dataset.labels[training].sum(axis=0)[: len(dataset.classes)]
    parts = zip(
        np.bincount(dataset.split), ("training", "validation", "test", "unlabelled"), strict=False
    )
    largest = int(class_sizes.argmax())
    facts = [
        f"Rows: {rows:,}"
        + f" ({', '.join(f'{size:,} {name}' for size, name in parts if size)})" * bool(rows)
        + (f", merged by id from {lines:,}" if lines > rows else ""),
        f"Classes: {len(dataset.classes):,}{', multi-label' if dataset.multi_label else ''}",
    ]
    if len(training):
        facts[-1] += (
            f"; the largest, {shown(dataset.classes[largest])}, has"
            f" {class_sizes[largest] / len(training):.1%} of the{' new' * bool(known)}"
            " training rows"
        )
    if described := sum(map(bool, dataset.descriptions.values())):
        facts[-1] += f"; {described:,} described"
    if dataset.names:
        facts[-1] += f"; {len(dataset.names):,} with a code and a name"
    is_known = np.zeros(len(class_sizes), bool)
    is_known[dataset.columns_of(list(known))] = True
    if inherited := np.sum((class_sizes == 0) & is_known):
        facts[-1] += f"; {inherited:,} from the earlier model alone"
    if without_rows := np.sum((class_sizes == 0) & ~is_known):
        facts[-1] += f"; {without_rows:,} with no training row"
    if synonyms := sum(map(len, dataset.synonyms.values())):
        facts.append(f"Synonyms: {synonyms:,}, of {counted(len(dataset.synonyms), 'class')}")
    shares = [
        f"{np.mean([bool(dataset.contexts[row].strip()) for row in part]):.1%} of the {name} rows"
        for name, part in (("training", training), ("unlabelled", dataset.rows(Split.UNLABELLED)))
        if dataset.contexts and len(part)
    ]
    facts.append(f"Context: {', '.join(shares) or 'none'}")
    if none := int(np.sum(np.diff(dataset.labels.indptr)[training] == 0)):
        facts.append(f"Labels: none of the classes in {counted(none, 'training row')}")
    for name, cells in dataset.columns.items():
        facts.append(
            f"Column {shown(name)}: filled in {np.mean(list(map(bool, cells)) or 0):.1%} of the"
            f" rows; read as {ColumnReading.of(cells).description(cells)}"
        )
    if partly := len(dataset.partly_labelled()):
        facts.append(
            f"Labels: an inner node of the tree in {partly:,} of the unlabelled rows;"
            " --exact_labels makes such nodes classes"
        )
    if paths := dataset.taxonomy:
        covered = sum(map(bool, paths))
        facts.append(f"Taxonomy: a path for {covered:,} of {len(dataset.classes):,} classes")
    if links := dataset.links:
        items = f" with {counted(len(links.items), 'item')}"
        for name, matrix, size in (
            ("Edges", links.edges, f"{links.edges.nnz // 2:,}"),
            ("Interactions", links.interactions, f"{links.interactions.nnz:,}{items}"),
        ):
            if matrix.nnz:
                linked = np.count_nonzero(np.diff(matrix.indptr))
                facts.append(
                    f"{name}: {size}, reaching {linked / rows:.1%} of the rows"
                    f" ({rows - linked:,} isolated)"
                )
    notes = [f"Labels: {note}" for note in notes]
    notes += [
        f"Column {shown(name)} gets no weight: like a serial number, it only tells a row's place"
        " in the file"
        for name in dataset.place_columns
    ]
    return Summary(facts, notes, left_out, warnings + _warnings(dataset, known))


def _warnings(dataset: Dataset, known: Sequence[str]) -> list[str]:
    """A class that is `known` or listed is no typing error, however few rows it has."""
    warnings, settled = [], {*known, *dataset.descriptions}
    if empty := sum(not text.strip() for text in dataset.texts):
        warnings.append(f"The text is empty in {counted(empty, 'row')}.")
    class_sizes = dataset.labels.sum(axis=0)[: len(dataset.classes)]
    lone = [dataset.classes[index] for index in np.flatnonzero(class_sizes == 1)]
    if lone := [name for name in lone if name not in settled]:
        warnings.append(
            f"Only one labelled row for {counted(len(lone), 'class')}: {listing(lone)}."
        )
    if unseen := dataset.unseen_classes:
        rows = np.count_nonzero(dataset.labels[:, len(dataset.classes) :].sum(axis=1))
        warnings.append(
            f"No training row for {counted(len(unseen), 'class')} of"
            f" {counted(int(rows), 'held-out row')}, which will count as errors: {listing(unseen)}."
        )
    if not dataset.multi_label and (several := int((np.diff(dataset.labels.indptr) > 1).sum())):
        warnings.append(
            f"Several labels in {counted(several, 'test row')}, but in no other row: the model"
            " will predict one label a row."
        )
    # An earlier run brings validation rows of its own.
    if class_sizes.any() and not (known or len(dataset.rows(Split.VALIDATION))):
        warnings.append("There are no validation rows, so training cannot stop early.")
    return warnings
