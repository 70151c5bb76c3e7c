"""What models are given: rows to learn from, and rows to classify."""

import dataclasses
import enum

import numpy as np
import pyarrow as pa
from scipy import sparse

from shorttext_jax.data.repeats import Keys, text_keys
from shorttext_jax.data.tree import Path, taxonomy
from shorttext_jax.util.storage import Parts, ungroup

Cells = dict[str, list[str]]
"""The cells of `--feature_columns`, by their column's name."""

_MAX_SAMPLE_ROWS, _MAX_SAMPLE_SCORES = 20_000, 20_000_000
_DRAWN_PER_KEPT = 10
_SET_ASIDE_ROWS = 100, 1500


class Split(enum.IntEnum):
    TRAIN = 0
    VALIDATION = 1
    TEST = 2
    UNLABELLED = 3


SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], Split.TRAIN),
    **dict.fromkeys(
        ["validation", "validate", "valid", "val", "dev", "development"], Split.VALIDATION
    ),
    **dict.fromkeys(["test", "testing"], Split.TEST),
    **dict.fromkeys(["unlabelled", "unlabeled"], Split.UNLABELLED),
}


@dataclasses.dataclass(frozen=True)
class LinkTables:
    """A graph as its files give it: checked, but with ids still as text."""

    edges: pa.Table | None = None  # source: string, target: string, weight: float32
    interactions: pa.Table | None = None  # id: string, item: string, count: float32

    @classmethod
    def from_parts(cls, parts: Parts) -> "LinkTables":
        columns = {name: ungroup(name, parts) for name in ("edges", "interactions")}
        return cls(**{name: pa.table(cells) for name, cells in columns.items() if cells})

    def parts(self) -> Parts:
        return {
            f"{name}/{role}": cells.to_pylist() if cells.type == pa.string() else cells.to_numpy()
            for name, table in vars(self).items()
            if table is not None
            for role, cells in zip(table.column_names, table.columns, strict=True)
        }


@dataclasses.dataclass(frozen=True)
class Links:
    """A graph over numbered rows. A kind of link that was not given is an empty matrix."""

    edges: sparse.csr_array  # rows × rows, float32, symmetric, positive, with no self-loops
    interactions: sparse.csr_array  # rows × items, float32, positive
    items: list[str]  # sorted


@dataclasses.dataclass(frozen=True)
class Query:
    """Rows to classify. An empty id stands for none; ids may repeat."""

    texts: list[str]
    ids: list[str] | None = None
    links: LinkTables | None = None
    columns: Cells = dataclasses.field(default_factory=dict)  # one that is absent is empty

    def take(self, rows: np.ndarray) -> "Query":
        ids = None if self.ids is None else [self.ids[row] for row in rows]
        columns = {name: [cells[row] for row in rows] for name, cells in self.columns.items()}
        return Query([self.texts[row] for row in rows], ids, self.links, columns)

    def cells(self, name: str) -> list[str]:
        return self.columns.get(name, [""] * len(self.texts))

    def followed_by(self, other: "Query") -> "Query":
        ids = [name for rows in (self, other) for name in rows.ids or [""] * len(rows.texts)]
        columns = {name: cells + other.cells(name) for name, cells in self.columns.items()}
        return Query(self.texts + other.texts, ids if any(ids) else None, self.links, columns)


@dataclasses.dataclass(frozen=True)
class Dataset:
    """Rows to learn from. An empty string is a missing context or path."""

    texts: list[str]
    # Boolean, rows × (classes, then unseen_classes). An unlabelled row is empty and, with
    # `multi_label`, so is one that has none of the classes. `split` tells them apart.
    labels: sparse.csr_array
    classes: list[str]  # those of the training rows and those that are listed, sorted
    unseen_classes: list[str]  # those that only held-out rows have, sorted
    split: np.ndarray  # a `Split` a row, as int8
    multi_label: bool
    ids: list[str] | None = None  # unique, but for empty ones
    contexts: list[str] | None = None
    columns: Cells = dataclasses.field(default_factory=dict)
    place_columns: tuple[str, ...] = ()  # those `columns` that only tell a row's place in its file
    paths: list[Path] | None = None  # each class's taxonomy path, where one was given
    # For each row, the key of the inner node that is all its label says. Its split is UNLABELLED.
    partial_labels: list[Path] | None = None
    # Of the classes that the user listed, which need no row, by label.
    descriptions: dict[str, str] = dataclasses.field(default_factory=dict)
    # The readable name of each class whose label is a code. `paths` are made of such names.
    names: dict[str, str] = dataclasses.field(default_factory=dict)
    # Texts that stand for a class, by its label. They teach, but they are not rows.
    synonyms: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    # The path of each inner node of the tree that has a code, by that code.
    nodes: dict[str, Path] = dataclasses.field(default_factory=dict)
    links: Links | None = None
    weights: np.ndarray | None = None  # positive float32, one a row
    sources: np.ndarray | None = None  # a `Source` a row, where the file has `label_source`
    named_parts: tuple[Split, ...] = ()  # the held-out parts that the user chose
    # Set by `for_training`: the parts whose labels show, and those that the saved model learns.
    labelled_parts: tuple[Split, ...] = (Split.TRAIN, Split.VALIDATION, Split.TEST)
    learnt_parts: tuple[Split, ...] = (Split.TRAIN,)

    def rows(self, *parts: Split) -> np.ndarray:
        return np.flatnonzero(np.isin(self.split, parts))

    def labels_of(self, part: Split) -> list[str]:
        """Returns the names of the classes that the rows of this part have."""
        names = self.classes + self.unseen_classes
        return [names[label] for label in np.unique(self.labels[self.rows(part)].indices)]

    def columns_of(self, classes: list[str]) -> np.ndarray:
        """Returns the column of `labels` that each of these classes has."""
        column = {name: number for number, name in enumerate(self.classes)}
        return np.array([column[name] for name in classes], int)

    @property
    def labelled_count(self) -> int:
        return int(np.sum(self.split != Split.UNLABELLED))

    @property
    def usable_columns(self) -> Cells:
        return {k: cells for k, cells in self.columns.items() if k not in self.place_columns}

    def partly_labelled(self) -> np.ndarray:
        return np.flatnonzero(list(map(bool, self.partial_labels or ())))

    @property
    def taxonomy(self) -> list[Path] | None:
        """Each class's path, from `paths` or from its name if that is a path."""
        return taxonomy(self.classes, self.paths)

    def validation_sample(self, seed: int) -> np.ndarray:
        """Returns the validation rows, or a sample if their scores would be too many to hold."""
        most = min(_MAX_SAMPLE_ROWS, _MAX_SAMPLE_SCORES // len(self.classes))
        return np.sort(np.random.default_rng(seed).permutation(self.rows(Split.VALIDATION))[:most])

    def text_keys(self, *parts: Split) -> Keys:
        return text_keys(self.query(self.rows(*parts)).texts)

    def distinct_unlabelled(self, most: int, seed: int) -> np.ndarray:
        """Returns a row for each text that only unlabelled rows have, drawing up to `most`."""
        # Drawn among all rows, so that a few more labels leave the draw much the same.
        rows = np.random.default_rng(seed).permutation(len(self.texts))
        rows = rows[self.split[rows] == Split.UNLABELLED][: most * _DRAWN_PER_KEPT]
        others = self.text_keys(Split.TRAIN, Split.VALIDATION, Split.TEST)
        keys, first = np.unique(text_keys(self.query(rows).texts), return_index=True)
        return np.sort(rows[np.sort(first[~np.isin(keys, others) & (keys != 0)])][:most])

    def set_aside(self) -> np.ndarray:
        """Returns a tenth of the unlabelled rows, which teach nothing and so stand for new rows.

        A model is too sure of the rows that it has taught itself on. A small file spares none.
        """
        fewest, most = _SET_ASIDE_ROWS
        rows = self.distinct_unlabelled(10 * most, seed=0)
        rows = rows[text_keys(self.query(rows).texts) % 10 == 0]
        return rows if len(rows) >= fewest else rows[:0]

    def query(self, rows: np.ndarray) -> Query:
        return Query(self.texts, self.ids, columns=self.columns).take(rows)

    def for_training(self, *, learn_held_out: bool = False) -> "Dataset":
        """Returns a copy without what a model must not see, so that none can leak it.

        That is the test labels and the held-out contexts. Validation labels stay, for early
        stopping; one of an unseen class becomes an empty row. With `learn_held_out`, only the
        test labels and the contexts of the parts that the user named are hidden.
        """
        hidden = self.named_parts if learn_held_out else (Split.VALIDATION, Split.TEST)
        shown = (Split.TRAIN, Split.VALIDATION, *{Split.TEST} - {*hidden})
        visible = sparse.diags_array(np.isin(self.split, shown), dtype=bool)
        contexts = self.contexts
        if contexts is not None:
            private = np.isin(self.split, hidden)
            contexts = ["" if hide else text for hide, text in zip(private, contexts, strict=True)]
        return dataclasses.replace(
            self,
            labels=sparse.csr_array(visible @ self.labels[:, : len(self.classes)]),
            unseen_classes=[],
            contexts=contexts,
            labelled_parts=shown,
            learnt_parts=shown if learn_held_out else (Split.TRAIN,),
        )

    def with_training(
        self, training: np.ndarray, validation: np.ndarray | None = None
    ) -> "Dataset":
        """Returns a copy with these training and validation rows, and no other row's label."""
        split = np.where(self.split == Split.UNLABELLED, self.split, np.int8(Split.TEST))
        split[training] = Split.TRAIN
        if validation is not None:
            split[validation] = Split.VALIDATION
        return dataclasses.replace(self, split=split).for_training()
