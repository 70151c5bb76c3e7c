"""A fitted model of any kind: its scores turned into probabilities, labels and metrics."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Bool, Float
from scipy import sparse, special

from shorttext_jax.data.aliases import Aliases
from shorttext_jax.data.class_map import ClassMap
from shorttext_jax.data.columns import listing
from shorttext_jax.data.dataset import Dataset, LinkTables, Query, Split
from shorttext_jax.data.options import DataOptions
from shorttext_jax.data.repeats import Keys, among, id_keys, text_keys
from shorttext_jax.data.tree import Level, Path, taxonomy
from shorttext_jax.evaluation.listed import Listed, Logits, dense_blocks
from shorttext_jax.evaluation.metrics import Metrics, measure
from shorttext_jax.evaluation.ranking import Ranking, probabilities
from shorttext_jax.inference.calibration import Calibration, calibration_error
from shorttext_jax.inference.held_out import HeldOut
from shorttext_jax.inference.nodes import NodeRecord
from shorttext_jax.training.config import ModelConfig
from shorttext_jax.training.scorer import GraphScorer, Scorer
from shorttext_jax.util.blocks import ScoreBlocks
from shorttext_jax.util.errors import InputError, require_share, warn

GUESS = 0.005  # how far above even odds a guess may get


@dataclasses.dataclass(frozen=True)
class Classifier:
    config: ModelConfig
    scorer: Scorer
    classes: list[str]
    threshold: float | None  # None unless rows have several labels
    options: DataOptions  # how the training file was read, and so how new files are
    label_type: str = "str"  # what the labels were before they became text
    calibration: Calibration = dataclasses.field(default_factory=Calibration.none)
    trained: Keys | None = None  # of the rows that it learnt labels from, if that is known
    indicator_columns: int = 0  # of the matrix that held the labels, where one did
    # Links that training was given for ids that it was not, as in cross-validation.
    later_links: LinkTables | None = None
    paths: list[str] | None = None  # of the classes, where they were given
    node_record: NodeRecord | None = None
    refusal: list[str] | None = None  # Why it can assure no precision, if something prevents that.
    held_out: HeldOut | None = None  # Only distilling needs it, so it is stored beside `model/`.
    # If labels are codes: the name of each class, which is its label where it was given none.
    names: list[str] | None = None
    node_codes: list[list[str]] | None = None  # each inner node's code, followed by its path
    class_changes: list[list[str]] | None = None  # the class maps of this model and its forebears

    @functools.cached_property
    def aliases(self) -> Aliases:
        """What else a file may call the classes. Labels are read with these in `DataOptions`."""
        named = zip(self.classes, self.names or (), strict=False)
        names = {label: name for label, name in named if name != label}
        paths = dict(zip(self.classes, self.paths or (), strict=False)) if names else {}
        nodes = {code: tuple(path) for code, *path in self.node_codes or ()}
        changes = tuple((old, new) for old, new in self.class_changes or ())
        class_map = ClassMap(changes, self.options.exact_labels)
        return Aliases(self.classes, names, paths, nodes, class_map)

    def names_of(self, labels: pa.Array) -> pa.Array:
        """Returns the name of each label, or of each in a list. A label with none is its own."""
        if pa.types.is_list(labels.type):
            names = self.names_of(labels.values)
            return pa.ListArray.from_arrays(labels.offsets, names, mask=labels.is_null())
        names, distinct = self.aliases.names, pc.unique(labels.drop_null())
        found = [names.get(label, label) for label in distinct.to_pylist()]
        return pa.array(found, pa.string()).take(pc.index_in(labels, distinct))

    @functools.cached_property
    def label_array(self) -> pa.Array:
        return pa.array(self.classes, pa.string())

    @property
    def graph(self) -> GraphScorer | None:
        """The scorer, if it reads a graph."""
        return cast(GraphScorer, self.scorer) if "graph" in self.config.uses else None

    @functools.cached_property
    def taxonomy(self) -> list[Path] | None:
        given = [tuple(filter(None, path.split(">"))) for path in self.paths or ()]
        return taxonomy(self.classes, given)

    @functools.cached_property
    def levels(self) -> list[Level]:
        """The levels of the tree, if there is one, without a root that every class shares."""
        levels = Level.all_of(self.classes, self.taxonomy) if self.taxonomy else []
        return [level for level in levels if len(level.nodes) > 1]

    def having_learnt(self, data: Dataset, *parts: Split) -> "Classifier":
        """Returns the model with the rows of these parts among those that it has `trained` on."""
        return self.having_seen(data.query(data.rows(*parts)))

    def having_seen(self, query: Query) -> "Classifier":
        keys = self._identities(query)
        earlier = [] if self.trained is None else [self.trained]
        return dataclasses.replace(self, trained=np.unique(np.concatenate(keys + earlier)))

    @property
    def multi_label(self) -> bool:
        return self.threshold is not None

    @property
    def even_logit(self) -> float:
        """The logit of each class for an unreadable text, too low to give one of several labels."""
        even = -np.log(len(self.classes))
        return float(
            even if self.threshold is None else min(even, special.logit(self.threshold / 2))
        )

    def trained_on(self, query: Query) -> Bool[np.ndarray, " rows"]:
        """Returns whether it learnt each row, going by the text or, in a graph, by the id."""
        if self.trained is None:
            return np.zeros(len(query.texts), bool)
        return np.any([among(keys, self.trained) for keys in self._identities(query)], axis=0)

    def may_have_trained_on(self, query: Query) -> Bool[np.ndarray, " rows"]:
        """Returns `trained_on`, or true for every row if the model has no record of its rows."""
        return self.trained_on(query) | (self.trained is None)

    def _identities(self, query: Query) -> list[Keys]:
        ids = [id_keys(query.ids)] if query.ids and self.graph else []
        return [text_keys(query.texts), *ids]

    def logits(
        self,
        query: Query,
        on_rows: Callable[[int], Any] = int,
        scores: Iterable[Logits] | None = None,
    ) -> ScoreBlocks:
        """Yields calibrated logits for every class, made from `scores` or from the scorer's."""
        for logits in self.listed_logits(query, on_rows, scores):
            yield from dense_blocks(logits)

    def listed_logits(
        self,
        query: Query,
        on_rows: Callable[[int], Any] = int,
        scores: Iterable[Logits] | None = None,
    ) -> Iterator[Logits]:
        """Yields `logits`, but only for each row's shortlist of classes if the model makes one.

        A row with no word, cell or edge to go by keeps its ranking, but at nearly even odds.
        """
        if not query.texts:
            return
        query = self.scorer.placed(query)
        guesses = ~self.scorer.readable(query)
        for block in map(self.calibration.apply, scores or self.scorer.listed_scores(query)):
            here, guesses = guesses[: len(block)], guesses[len(block) :]
            if isinstance(block, Listed):
                leaning = special.log_softmax(block.logits[here, :-1], axis=1)
                block.logits[here, :-1] = np.log(GUESS) + leaning + self.even_logit
                block.logits[here, -1] = np.log(len(self.classes)) + self.even_logit
            elif here.any():
                leaning = special.softmax(block[here], axis=1)
                block[here] = GUESS * leaning + self.even_logit
            on_rows(len(block))
            yield block

    def probabilities(self, query: Query) -> Float[np.ndarray, "rows classes"]:
        found = [probabilities(logits, self.multi_label) for logits in self.logits(query)]
        return np.concatenate(found) if found else np.zeros((0, len(self.classes)))

    def rank(self, query: Query, top_k: int = 1, on_rows: Callable[[int], Any] = int) -> Ranking:
        nothing = [np.zeros((0, len(self.classes)))]  # so that no rows still have `top_k` ranks
        blocks = self.listed_logits(query, on_rows) if query.texts else nothing
        return Ranking.of(blocks, self.multi_label, top_k)

    def least_probability(
        self, threshold: float | None, target_precision: float | None
    ) -> float | None:
        """Returns the probability that a label must reach, or None if every row gets one."""
        check_thresholds(threshold, target_precision)
        if target_precision is None:
            return threshold
        self.require_promises()
        above_guesses = (1 + 2 * GUESS) / (len(self.classes) + self.multi_label)
        return max(self.calibration.threshold_for(target_precision), above_guesses)

    def require_promises(self) -> None:
        if self.refusal:
            raise InputError(" ".join(self.refusal))

    def chosen(self, ranking: Ranking, least: float | None = None) -> np.ndarray:
        """Returns which ranked classes are given as labels. With `least`, a row may get none."""
        if least is None:
            return ranking.chosen(self.threshold)
        return ranking.chosen(least if self.multi_label else None) & (
            ranking.probabilities >= least
        )

    def measure(self, ranking: Ranking, truth: sparse.csr_array) -> Metrics:
        """Returns the metrics. `truth` may have more columns, for labels that it never saw."""
        given = ranking.indicator(self.threshold, truth.shape[1])
        chosen = self.chosen(ranking)
        error = calibration_error(ranking.probabilities[chosen], ranking.correct(truth)[chosen])
        return measure(truth, given, self.multi_label) | {"calibration_error": error}

    def truth(self, labels: list[list[str]]) -> tuple[sparse.csr_array, list[str]]:
        """Returns the labels as a matrix, and its columns' names: `classes`, then any others."""
        columns = {name: number for number, name in enumerate(self.classes)}
        numbers = [columns.setdefault(name, len(columns)) for row in labels for name in row]
        if unseen := list(columns)[len(self.classes) :]:
            warn(f"The model has never seen {listing(unseen)}; such labels count as missed.")
        arrays = (
            np.ones(len(numbers), bool),
            np.array(numbers, int),
            np.cumsum([0, *map(len, labels)]),
        )
        return sparse.csr_array(arrays, (len(labels), len(columns))), list(columns)

    def table(
        self, query: Query, ranking: Ranking, top_k: int = 1, least: float | None = None
    ) -> pa.Table:
        """Returns the columns `id` (if any), `text`, `label`, `probability`, `label_2` and on.

        If the classes have names, `name` follows `label`, and `name_2` follows `label_2`.
        """
        columns = {} if query.ids is None else {"id": pa.array(query.ids, pa.string())}
        columns["text"] = pa.array(query.texts, pa.string())
        names, chosen = self.label_array, self.chosen(ranking, least)
        for rank in range(min(top_k, ranking.classes.shape[1])):
            suffix = f"_{rank + 1}" if rank else ""
            withheld = None if rank else ~chosen[:, 0]
            columns[f"label{suffix}"] = names.take(
                pa.array(ranking.classes[:, rank], mask=withheld)
            )
            columns[f"probability{suffix}"] = pa.array(ranking.probabilities[:, rank])
        if self.multi_label:
            starts = np.cumsum([0, *chosen.sum(axis=1)])
            columns["label"] = pa.ListArray.from_arrays(starts, names.take(ranking.classes[chosen]))
            columns["probability"] = pa.ListArray.from_arrays(starts, ranking.probabilities[chosen])
        found = {}
        for column, cells in columns.items():
            found[column] = cells
            if self.names and column.startswith("label"):
                found[column.replace("label", "name")] = self.names_of(cells)
        return pa.table(found)


def check_thresholds(threshold: float | None, target_precision: float | None) -> None:
    if threshold is not None and target_precision is not None:
        raise InputError("--target_precision chooses the threshold. Pass only one of the two.")
    require_share(threshold=threshold, target_precision=target_precision)
