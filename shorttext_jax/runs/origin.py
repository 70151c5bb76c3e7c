"""`--init_from`: the model that a run starts from, and what the run takes over from it.

A model is continued by training on its rows and the new ones together. A graph model holds its
rows, and a text model's run keeps them. `pacs` also starts from the earlier weights. Where a
`_plus` model's rows are missing, the model itself becomes an expert of the new one.
"""

import dataclasses
import functools
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from jaxtyping import Bool

from shorttext_jax.data.carry_over import with_classes, with_graph, with_old_rows, without_scoring
from shorttext_jax.data.class_changes import mapped_rows
from shorttext_jax.data.class_map import ClassMap
from shorttext_jax.data.columns import counted, listing
from shorttext_jax.data.dataset import Dataset, LinkTables, Split
from shorttext_jax.data.options import DataOptions
from shorttext_jax.data.repeats import Keys
from shorttext_jax.experts.earlier_model import EarlierModel
from shorttext_jax.experts.stack import Stack
from shorttext_jax.inference.classifier import Classifier
from shorttext_jax.inference.outcome import Outcome
from shorttext_jax.runs.model_folder import load_model, recorded_checksum
from shorttext_jax.runs.training_rows import graph_rows, training_rows, with_trained_rows
from shorttext_jax.training.config import ModelConfig
from shorttext_jax.training.scorer import Earlier
from shorttext_jax.util.errors import InputError, warn

_log = logging.getLogger(__name__)


class _Weights(NamedTuple):
    """A scorer whose weights the new model builds on."""

    scorer: Any
    classes: list[str | None]  # Its columns. One that was retired is None.
    trained: Keys | None


@dataclasses.dataclass(frozen=True)
class Origin:
    flag: ClassVar[str] = "init_from"
    labels_rows: ClassVar[bool] = False  # A teacher does, so the new rows need no labels.

    folder: Path
    model: Classifier
    checksum: str
    class_map: ClassMap = dataclasses.field(default_factory=ClassMap)  # from its classes to the new
    links: LinkTables | None = None  # those that came with the new rows

    @classmethod
    def open(cls, folder: Path, workdir: Path | None) -> Self:
        model = with_trained_rows(load_model(folder, with_held_out=cls.labels_rows), folder)
        if workdir and folder.resolve() in (workdir.resolve(), workdir.resolve() / "model"):
            raise InputError(f"{workdir} holds the model to start from. Use a new --workdir.")
        return cls(folder, model, recorded_checksum(folder))

    @functools.cached_property
    def classes(self) -> list[str]:
        """The classes that the new model takes over."""
        return self.class_map.classes(self.model.classes)

    def places(self, earlier: Sequence[str | None], classes: list[str]) -> np.ndarray:
        """Returns where each of the `earlier` classes is among `classes`: -1 if it is retired."""
        place = {label: number for number, label in enumerate(classes)}
        labels = (label and self.class_map(label) for label in earlier)
        return np.array([place[label] if label else -1 for label in labels], int)

    @property
    def knows_held_out(self) -> bool:
        """Whether the new model learns the labels of its held-out rows through this one."""
        return False

    @property
    def inherited(self) -> Keys | None:
        """The rows that the new model has learnt through this one, apart from its data."""
        return self.model.trained if self.model.graph else self._weights and self._weights.trained

    @property
    def unscorable(self) -> Keys | None:
        """The rows that cannot score the new model."""
        return self.inherited

    def reading(self, options: DataOptions) -> DataOptions:
        multi_label = options.multi_label or self.model.multi_label
        return dataclasses.replace(options, multi_label=multi_label)

    def has_encoder_for(self, config: ModelConfig) -> bool:
        """Returns whether the new model takes this one's encoder, and so needs no download."""
        earlier = self.model.config
        # A fine-tuned encoder has learnt the old rows, which are to be held out in folds again.
        has_learnt = getattr(earlier, "fine_tune_layers", 0) and not self._weights
        return config.has_encoder_of(earlier) and not has_learnt

    def extend(
        self, config: ModelConfig, data: Dataset, links: LinkTables | None, options: DataOptions
    ) -> Dataset:
        """Returns `data` with the earlier classes and rows. `links` may name those rows too."""
        self._check(config, data)
        model = self.model
        data = dataclasses.replace(data, multi_label=data.multi_label or model.multi_label)
        if self.rows and not model.graph:
            old = self.rows
            data = with_old_rows(data, old, one_test_set=not options.learn_from_test)
            sizes = counted(len(data.texts), "row"), counted(len(data.classes), "class")
            _log.info("With the earlier run's rows: %s in %s", *sizes)
        data = with_classes(self._without_trained(data, options), self.classes)
        if self.rows and model.graph:
            return with_graph(data, self.rows, links)
        if not self.rows:
            self._check_without_rows(data)
        return data

    def earlier(self, data: Dataset) -> Earlier | None:
        """Returns the scorer that the new model builds on, or None if it needs only rows."""
        if not (weights := self._weights):
            return None
        return Earlier(weights.scorer, self.places(weights.classes, data.classes), weights.trained)

    def vetoed(self, data: Dataset) -> Bool[np.ndarray, " rows"]:
        """Returns the rows that count as the new model's errors, whatever it answers."""
        return np.zeros(len(data.texts), bool)

    def unseen(self, data: Dataset) -> np.ndarray:
        """Returns unlabelled rows that are kept from the new model, to compare the two on."""
        return np.zeros(0, int)

    def comparison(
        self, data: Dataset, model: Classifier, outcomes: list[Outcome]
    ) -> dict[str, Any]:
        """Returns what `metrics.json` says of this model, beside the new one."""
        return {}

    @functools.cached_property
    def rows(self) -> Dataset | None:
        """The rows of the earlier model, after the class map, if they can be found."""
        model, folder = self.model, self.folder
        if model.graph:
            return mapped_rows(graph_rows(model, model.graph, folder), self.class_map)
        rows = training_rows(folder, model.options)
        return rows and mapped_rows(rows, self.class_map)

    @functools.cached_property
    def _weights(self) -> _Weights | None:
        model = self.model
        if model.graph:
            return None
        if not (self.rows and isinstance(model.scorer, Stack)):
            return _Weights(model.scorer, [*model.classes], model.trained)
        # Its rows are all here, unless it was itself built on a model whose rows were missing.
        expert = model.scorer.experts.get(EarlierModel.name)
        if not isinstance(expert, EarlierModel):
            return None
        classes = [model.classes[c] if c >= 0 else None for c in expert.columns]
        return _Weights(expert.stack, classes, expert.trained)

    def _check(self, config: ModelConfig, data: Dataset) -> None:
        earlier = self.model.config
        if earlier.instead_of_continuing:
            raise InputError(
                f"--init_from: {self.folder} holds a {earlier.name}, which cannot be continued. "
                + earlier.instead_of_continuing
            )
        if config.name != earlier.name:
            raise InputError(
                f"--init_from: {self.folder} holds a {earlier.name} model, which cannot start a "
                f"{config.name}."
            )
        for name in config.structure if self._weights else ():
            if getattr(config, name) not in (value := getattr(earlier, name), "auto"):
                raise InputError(f"--init_from: --{name} must stay {value!r}, as in {self.folder}.")
        if self._weights and data.multi_label > self.model.multi_label:
            raise InputError(
                f"--init_from: {self.folder} gives one label a row, and these rows have several."
            )

    def _check_without_rows(self, data: Dataset) -> None:
        model, missing = self.model, f"The rows that {self.folder} learnt are not beside it"
        if not (data.labelled_count or data.descriptions):
            raise InputError(
                f"--init_from: {missing}. Name the model's run, or give labelled rows."
            )
        if isinstance(model.scorer, Stack):
            warn(
                f"{missing}, so it becomes one expert of the new model, and only the new rows "
                "score and calibrate that. Training on the old and new files together is better."
            )
            return
        sizes = data.labels[data.rows(Split.TRAIN)].sum(axis=0)[data.columns_of(self.classes)]
        if absent := [self.classes[label] for label in np.flatnonzero(sizes == 0)]:
            raise InputError(
                f"--init_from: {missing}, and no new training row is of {listing(absent)}, which "
                f"{model.config.name} would forget. Add rows of each, or name the model's run."
            )

    def _without_trained(self, data: Dataset, options: DataOptions) -> Dataset:
        """Returns `data` with no held-out row whose label the earlier model knows."""
        rows = data.rows(Split.VALIDATION, Split.TEST)
        model = dataclasses.replace(self.model, trained=self.unscorable)
        rows = rows[model.trained_on(data.query(rows))]
        if not len(rows) or options.keeps_together == "nothing":
            return data
        warn(
            f"Left {counted(len(rows), 'row')} out of the validation and test rows: the model in "
            f"{self.folder} trained on them."
        )
        return without_scoring(data, rows)
