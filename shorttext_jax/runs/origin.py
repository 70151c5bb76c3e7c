"""`--init_from`: the model that a run starts from."""

import dataclasses
import functools
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from shorttext_jax.data.carry_over import with_classes, with_graph, with_rows, without_scoring
from shorttext_jax.data.columns import counted, listing
from shorttext_jax.data.dataset import Dataset, LinkTables, Query, Split
from shorttext_jax.data.options import DataOptions
from shorttext_jax.data.repeats import Keys
from shorttext_jax.inference.classifier import Classifier
from shorttext_jax.inference.outcome import Outcome
from shorttext_jax.inference.rehearsal import rehearsal_rows
from shorttext_jax.runs.model_folder import checksum, load_model, with_trained_rows
from shorttext_jax.training.config import ModelConfig
from shorttext_jax.training.scorer import Earlier
from shorttext_jax.util.errors import InputError, warn

_MAX_REHEARSED = 20_000  # rows


@dataclasses.dataclass(frozen=True)
class Origin:
    flag: ClassVar[str] = "init_from"

    folder: Path
    model: Classifier
    checksum: str

    @classmethod
    def open(cls, folder: Path, workdir: Path | None) -> Self:
        model = with_trained_rows(load_model(folder), folder)
        if workdir and folder.resolve() in (workdir.resolve(), workdir.resolve() / "model"):
            raise InputError(f"{workdir} holds the model to start from. Use a new --workdir.")
        return cls(folder, model, checksum(folder))

    @functools.cached_property
    def rows(self) -> Dataset | None:
        """A graph model is carried over as its rows; any other, as its weights."""
        return self.model.scorer.remembered(self.model.classes, self.model.multi_label)

    def _check(self, config: ModelConfig) -> None:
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
        for name in () if self.rows else config.structure:
            if getattr(config, name) not in (value := getattr(earlier, name), "auto"):
                raise InputError(f"--init_from: --{name} must stay {value!r}, as in {self.folder}.")

    @property
    def knows_held_out(self) -> bool:
        """Whether the new model takes in, through this one, the labels of its held-out rows."""
        return False

    @property
    def unscorable(self) -> Keys | None:
        """The rows that cannot score a model that starts from this one."""
        return self.model.trained

    def reading(self, options: DataOptions) -> DataOptions:
        return dataclasses.replace(
            options, multi_label=options.multi_label or self.model.multi_label
        )

    def _without_trained(self, data: Dataset, options: DataOptions) -> Dataset:
        """The earlier model knows the labels of its own rows, so those cannot score this one."""
        rows = data.rows(Split.VALIDATION, Split.TEST)
        rows = rows[
            dataclasses.replace(self.model, trained=self.unscorable).trained_on(data.query(rows))
        ]
        if not (len(rows) and options.groups_texts):
            return data
        warn(
            f"Left {counted(len(rows), 'row')} out of the validation and test rows: the model in "
            f"{self.folder} trained on them."
        )
        return without_scoring(data, rows)

    def extend(
        self, config: ModelConfig, data: Dataset, links: LinkTables | None, options: DataOptions
    ) -> Dataset:
        """`data` has no links yet, since `links` may name the earlier model's rows."""
        self._check(config)
        model = self.model
        data = with_classes(self._without_trained(data, options), model.classes)
        data = dataclasses.replace(data, multi_label=data.multi_label or model.multi_label)
        if self.rows:
            return with_graph(data, self.rows, links)
        if data.multi_label != model.multi_label:
            raise InputError(
                f"--init_from: {self.folder} gives one label a row, and these rows have several."
            )
        rows = data.rows(Split.TRAIN)
        known = rows[model.may_have_trained_on(data.query(rows))]
        data = dataclasses.replace(data, known_rows=known)
        sizes = data.labels[rows].sum(axis=0)
        absent = np.flatnonzero(sizes[self.earlier(data).columns] == 0).tolist()
        if not (absent := [c for c in absent if model.classes[c] not in data.descriptions]):
            return data
        warn(
            f"No new training row for {listing(model.classes[label] for label in absent)}. Texts "
            "made from the earlier model's words stand in for them; real rows would do better."
        )
        each = min(
            int(np.median(sizes[sizes > 0])) if sizes.any() else 1,
            _MAX_REHEARSED // len(absent) + 1,
        )
        texts, labels = rehearsal_rows(model, absent, each, config.seed)
        split = np.where(labels.sum(axis=1), Split.TRAIN, Split.UNLABELLED).astype(np.int8)
        known = np.append(known, len(data.texts) + np.arange(len(texts)))
        data = with_rows(data, Query(texts), labels, model.classes, split)
        return dataclasses.replace(data, known_rows=known)

    def comparison(
        self, data: Dataset, model: Classifier, outcomes: list[Outcome]
    ) -> dict[str, Any]:
        """What `metrics.json` says of this model, beside the new one."""
        return {}

    def earlier(self, data: Dataset) -> Earlier:
        column = {name: number for number, name in enumerate(data.classes)}
        return Earlier(self.model.scorer, np.array([column[name] for name in self.model.classes]))
