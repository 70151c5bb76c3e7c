"""Which rows are for training, validation and testing."""

import numpy as np
import pyarrow.compute as pc
from scipy import sparse

from shorttext_jax.data.columns import folded, shown
from shorttext_jax.data.dataset import SPLIT_NAMES, Split
from shorttext_jax.data.labels import indicator
from shorttext_jax.data.near_copies import copy_groups
from shorttext_jax.data.options import DataOptions
from shorttext_jax.data.repeats import text_groups, text_keys
from shorttext_jax.data.rows import MergedRows
from shorttext_jax.data.tables import Table
from shorttext_jax.util.errors import InputError

UNSTATED = -1


def stated_split(table: Table, rows: MergedRows) -> np.ndarray:
    """Returns each row's split as the split column gives it, or `UNSTATED`."""
    stated = np.full(len(rows.texts), UNSTATED, np.int8)
    if "split" not in table:
        return stated
    spellings = pc.unique(table.columns["split"])
    spelling_of_line = pc.index_in(table.columns["split"], spellings).to_numpy()
    parts = []
    for index, name in enumerate(spellings.to_pylist()):
        if folded(name) not in ("", *SPLIT_NAMES):
            raise InputError(
                f"{table.where(int((spelling_of_line == index).argmax()))}: the split {shown(name)}"
                " is unknown. Write train, validation or test, or ignore the column with"
                " --split_column=."
            )
        parts.append(SPLIT_NAMES.get(folded(name), UNSTATED))
    of_line = np.array(parts, np.int8)[spelling_of_line]
    np.maximum.at(stated, rows.row_of_line, of_line)
    torn = (of_line != UNSTATED) & (of_line != stated[rows.row_of_line])
    if torn.any():
        line = int(torn.argmax())
        here, there = (
            Split(part).name.lower() for part in (of_line[line], stated[rows.row_of_line[line]])
        )
        raise InputError(
            f"{table.where(line)}: id {shown(table.columns['id'][line].as_py())} is in {here} here"
            f" and in {there} elsewhere. Keep an id in one split, or ignore the ids with"
            " --id_column=."
        )
    return stated


def draw_split(
    labels: sparse.csr_array,
    validation_share: float,
    test_share: float,
    seed: int,
    groups: np.ndarray | None = None,
) -> np.ndarray:
    """Splits labelled rows so that classes keep their shares and each has a training row.

    The rows of one of the `groups`, which are numbered from 0, stay together.
    """
    rows = labels.shape[0]
    groups = np.arange(rows) if groups is None else groups
    sizes = np.bincount(groups)
    validation = max(round(rows * validation_share), int(validation_share > 0))
    test = round(rows * test_share)
    spare = _stratified_order(group_labels(labels, groups), seed)
    # A text that fills more rows than are to be held out would be all that is scored.
    if (fitting := sizes[spare] <= max(validation, test)).any():
        spare = spare[fitting]
    if validation + test > (most := sizes[spare].sum()):  # too few rows to spare: both parts shrink
        validation = -(-validation * most // (validation + test))
    starts = np.cumsum(sizes[spare]) - sizes[spare]
    split = np.full(len(sizes), Split.TRAIN, np.int8)
    split[spare[starts < validation + test]] = Split.TEST
    split[spare[starts < validation]] = Split.VALIDATION
    return split[groups]


def split_groups(texts: list[str], options: DataOptions) -> np.ndarray:
    """Returns each row's group, so that a split keeps near-copies on one side.

    If they were parted, a model would be scored on texts that it had learnt by heart.
    """
    if options.keeps_together == "nothing":
        return np.arange(len(texts))
    if options.keeps_together == "equal texts":
        return text_groups(text_keys(texts))
    return copy_groups(texts)


def group_labels(labels: sparse.csr_array, groups: np.ndarray) -> sparse.csr_array:
    """Returns the groups × classes matrix of labels.

    It has one more column, the last, for the rows that have none of the classes.
    """
    rows, classes = labels.nonzero()
    (empty,) = np.nonzero(np.diff(labels.indptr) == 0)
    classes = np.append(classes, np.full(len(empty), labels.shape[1]))
    shape = groups.max(initial=-1) + 1, labels.shape[1] + 1
    return indicator(groups[np.append(rows, empty)], classes, shape)


def _stratified_order(labels: sparse.csr_array, seed: int) -> np.ndarray:
    """Returns the rows that training can spare, in an order whose slices are stratified."""
    size = labels.shape[0]
    random = np.random.default_rng(seed)
    shuffled = random.permutation(size)
    labels = labels[shuffled]
    rows, classes = labels.nonzero()

    # A row with several labels counts towards its rarest.
    rarity = np.bincount(classes)[classes] * labels.shape[1] + classes
    strata = np.minimum.reduceat(rarity, labels.indptr[:-1])
    by_stratum = np.argsort(strata, kind="stable")
    _, starts, counts = np.unique(strata[by_stratum], return_index=True, return_counts=True)

    # Spreading each class evenly over [0, 1) makes any interval a stratified sample.
    ranks = np.arange(size) - np.repeat(starts - random.random(len(starts)), counts)
    place = np.empty(size)
    place[by_stratum] = ranks / np.repeat(counts, counts)
    last_place = np.zeros(labels.shape[1])
    np.maximum.at(last_place, classes, place[rows])
    place[rows[place[rows] == last_place[classes]]] = np.inf  # stays in training
    return shuffled[np.argsort(place, kind="stable")[: np.isfinite(place).sum()]]
