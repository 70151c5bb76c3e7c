"""The expert that reads `--feature_columns`: naive Bayes on each, with a weight of its own."""

import dataclasses
import functools
import itertools
from typing import ClassVar, Self

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from shorttext_jax.data.dataset import Dataset
from shorttext_jax.data.numbers import ColumnReading
from shorttext_jax.data.tree import Level
from shorttext_jax.experts.class_texts import class_paths
from shorttext_jax.experts.config import PlusConfig
from shorttext_jax.experts.expert import Evidence, Expert, Fold, Found
from shorttext_jax.experts.rows import Rows
from shorttext_jax.text.hashing import hashed_counts
from shorttext_jax.text.tokens import tokenize
from shorttext_jax.util.characters import normalize
from shorttext_jax.util.sparse_rows import largest, paired_products
from shorttext_jax.util.storage import Parts, fields_from_parts, from_parts, ungroup

_QUANTILES, _BIN_WIDTHS = 64, (4, 16)  # in quantiles
_LONGEST_CELL = 300  # characters
_SUGGESTED = 16  # The classes that a cell puts forward for a shortlist.
_HASHES = 2**31 - 1
_SMOOTHING = 3.0  # rows that are taken to have each value, in the classes' own shares


@dataclasses.dataclass(frozen=True)
class Counts:
    """How often each feature of a cell came with each class."""

    hashes: Int[np.ndarray, " features"]  # sorted
    counts: sparse.csr_array  # features × classes

    @classmethod
    def fit(cls, features: list[list[str]], labels: sparse.csr_array) -> Self:
        hashed = _hashed(features)
        hashes = np.unique(hashed.indices)
        return cls(hashes, sparse.csr_array(_restricted(hashed, hashes).T @ labels))

    def log_ratios(
        self,
        features: list[list[str]],
        sizes: Float[np.ndarray, " classes"],
        groups: sparse.csr_array,
        candidates: Int[np.ndarray, "rows candidates"] | None = None,
    ) -> Float[np.ndarray, "rows scored"]:
        """Returns the mean over a cell's features of log P(group | feature) / P(group).

        Each class is in one of the `groups`.
        """
        present = _restricted(_hashed(features), self.hashes)
        used = np.unique(present.indices)
        counts, shares = self.counts[used], (sizes + 0.5) @ groups / np.sum(sizes + 0.5)
        ratios = sparse.csr_array(counts @ groups)
        ratios.data = np.log1p(ratios.data / (_SMOOTHING * shares[ratios.indices]))
        present, totals = present[:, used], np.log1p(counts.sum(axis=1) / _SMOOTHING)
        if candidates is None:
            sums = (present @ ratios).toarray()[:, groups.indices]
        else:
            by_group = sparse.csr_array(ratios.T)
            sums = paired_products(present, by_group, groups.indices[candidates])
        sums = sums - (present @ totals)[:, None]
        return (sums / np.maximum(present.sum(axis=1), 1)[:, None]).astype(np.float32)

    def commonest(self, features: list[list[str]]) -> sparse.csr_array:
        """Returns rows × classes, with the classes that came most often with each cell."""
        present = _restricted(_hashed(features), self.hashes)
        used = np.unique(present.indices)
        return present[:, used] @ largest(self.counts[used], _SUGGESTED)


@dataclasses.dataclass(frozen=True)
class Reader:
    """Turns a column's cells into features."""

    quantiles: Float[np.ndarray, " _quantiles"]  # There are none unless the column holds numbers.
    decimal_comma: bool
    negative_letters: list[str] | None = None  # Letters that stand for a minus, such as "cr".

    @classmethod
    def fit(cls, cells: list[str]) -> Self:
        reading = ColumnReading.of(cells)
        numbers = np.array(list(map(functools.cache(reading.number), cells)))
        shares = np.arange(1, _QUANTILES) / _QUANTILES
        quantiles = np.nanquantile(numbers, shares) if reading.numeric else np.zeros(0)
        return cls(quantiles, reading.decimal_mark == ",", [reading.negative_letters])

    @functools.cached_property
    def _reading(self) -> ColumnReading:
        letters = "".join(self.negative_letters or ())
        return ColumnReading(bool(len(self.quantiles)), ".,"[self.decimal_comma], letters)

    def features(self, cells: list[str]) -> dict[str, list[list[str]]]:
        """Returns each cell's `value` and its `parts`: a text's words, or a number's ranges."""
        read = list(map(functools.cache(self._read), cells))
        return {"value": [cell[:1] for cell in read], "parts": [cell[1:] for cell in read]}

    def _read(self, cell: str) -> list[str]:
        number = self._reading.number(cell)
        if np.isnan(number):
            words = tokenize(cell[:_LONGEST_CELL])
            value = " ".join(normalize(cell).split())
            return [value, *(words if not len(self.quantiles) else ())] if value else []
        rank = int(self.quantiles.searchsorted(number))
        bins = itertools.product(_BIN_WIDTHS, (0, 0.5))
        return [f"{number:.12g}", *(f"{w} {s} {int(rank / w + s)}" for w, s in bins)]


@dataclasses.dataclass(frozen=True)
class ColumnModel:
    reader: Reader
    value: Counts
    of_parts: Counts


@dataclasses.dataclass(frozen=True)
class Columns(Expert):
    """All of its evidence is zero for a cell that is empty, or that is new in every way."""

    name: ClassVar[str] = "columns"
    reads_word_vectors: ClassVar[bool] = False
    scores_candidates: ClassVar[bool] = True

    names: list[str]
    models: dict[str, ColumnModel]  # by their place among `names`
    sizes: Float[np.ndarray, " classes"]
    parents: sparse.csr_array | None  # classes × parents

    @property
    def weights(self) -> dict[str, float]:  # type: ignore[override]
        kinds = itertools.product(self.names, ("value", "parts"), self._groups)
        return {f"{name}/{kind}{level}": 0.1 for name, kind, level in kinds}

    @classmethod
    def suits(cls, config: PlusConfig, data: Dataset) -> bool:
        return bool(data.usable_columns)

    @classmethod
    def fit(cls, fold: Fold) -> Self:
        rows = len(fold.training)
        labels = sparse.csr_array(fold.labels[:rows].multiply(fold.weights[:rows, None]))
        return cls.of(fold, fold.training, labels)

    @classmethod
    def of(cls, fold: Fold, rows: Int[np.ndarray, " rows"], labels: sparse.csr_array) -> Self:
        """Learns from these rows of the fold's data, whose labels may be shares."""
        sizes, models = labels.sum(axis=0), {}
        for place, cells in enumerate(fold.data.usable_columns.values()):
            reader = Reader.fit(cells)
            features = reader.features([cells[row] for row in rows])
            value, parts = (Counts.fit(features[kind], labels) for kind in ("value", "parts"))
            models[str(place)] = ColumnModel(reader, value, parts)
        levels = Level.all_of(fold.data.classes, class_paths(fold.data))
        shares = fold.config.label_sharing and len(levels) > 1
        parents = levels[-2].members if shares else None
        return cls(list(fold.data.usable_columns), models, sizes, parents)

    @classmethod
    def from_parts(cls, parts: Parts) -> Self:
        places = map(str, range(len(parts["names"])))
        models = {n: from_parts(ColumnModel, ungroup(f"models/{n}", parts)) for n in places}
        return fields_from_parts(cls, parts, models=models)

    def search(self, rows: Rows) -> Found:
        return {
            name: model.value.commonest(model.reader.features(rows.query.cells(name))["value"])
            for name, model in zip(self.names, self.models.values(), strict=True)
        }

    def score(self, rows: Rows) -> Evidence:
        evidence = {}
        for name, model in zip(self.names, self.models.values(), strict=True):
            features = model.reader.features(rows.query.cells(name))
            for kind, counts in (("value", model.value), ("parts", model.of_parts)):
                for level, groups in self._groups.items():
                    ratios = counts.log_ratios(features[kind], self.sizes, groups, rows.candidates)
                    evidence[f"{name}/{kind}{level}"] = ratios
        return evidence

    @functools.cached_property
    def _groups(self) -> dict[str, sparse.csr_array]:
        groups = {"": sparse.eye_array(len(self.sizes), dtype=np.float32, format="csr")}
        return groups if self.parents is None else groups | {"_by_parent": self.parents}


def _hashed(features: list[list[str]]) -> sparse.csr_array:
    return hashed_counts(features, _HASHES).sign()


def _restricted(hashed: sparse.csr_array, hashes: np.ndarray) -> sparse.csr_array:
    rows, found = hashed.nonzero()
    kept = np.isin(found, hashes)
    entries = np.ones(kept.sum(), np.float32), (rows[kept], hashes.searchsorted(found[kept]))
    return sparse.csr_array(entries, (hashed.shape[0], len(hashes)))
