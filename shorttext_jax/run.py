"""One training run, from a data set to a model and its figures, for launchers and estimators."""

import dataclasses
import json
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shorttext_jax.classifier import Classifier
from shorttext_jax.config import ModelConfig
from shorttext_jax.data.dataset import Dataset, Split
from shorttext_jax.data.options import DataOptions
from shorttext_jax.data.write import write_table
from shorttext_jax.errors import warn
from shorttext_jax.files import write_text
from shorttext_jax.flagfile import format_flags
from shorttext_jax.model_folder import save_model
from shorttext_jax.training import run_folder
from shorttext_jax.training.workspace import Workspace


@dataclasses.dataclass(frozen=True)
class Run:
    config: ModelConfig
    data: Dataset
    options: DataOptions = dataclasses.field(default_factory=DataOptions)
    sources: dict[str, str] = dataclasses.field(default_factory=dict)  # --data, --edges and so on
    label_type: str = "str"

    def execute(
        self, workspace: Workspace, overwrite: bool = False
    ) -> tuple[Classifier, dict[str, Any]]:
        """Trains or resumes, and returns the best model with what `metrics.json` holds."""
        self.config.check(self.data)
        self._warn_of_unused()
        folder = workspace.folder
        if folder is None:
            return self._train(workspace)[:2]
        settings = {
            "model": self.config.name,
            **dataclasses.asdict(self.config),
            **dataclasses.asdict(self.options),
        }
        flags = format_flags(self.sources | settings)
        with run_folder.locked(folder):
            run_folder.claim(folder, settings, self.data, overwrite)
            if not (folder / "config.flags").exists():
                write_text(folder / "config.flags", flags)
            classifier, metrics, predictions = self._train(workspace)
            save_model(classifier, folder)
            write_table(predictions, str(folder / "predictions.parquet"))
            write_text(folder / "config.flags", flags)  # --epochs may have grown
            write_text(folder / "metrics.json", json.dumps(metrics, indent=2) + "\n")
        return classifier, metrics

    def _train(self, workspace: Workspace) -> tuple[Classifier, dict[str, Any], pa.Table]:
        data = self.data
        classifier = Classifier.fit(self.config, data, self.options, workspace)
        classifier = dataclasses.replace(classifier, label_type=self.label_type)
        metrics = {"model": self.config.name, "devices": workspace.history[-1]["devices"]}

        rows = data.rows(Split.VALIDATION, Split.TEST)
        query, truth = data.query(rows), data.labels[rows]
        ranking = classifier.rank(query)
        for part in (Split.VALIDATION, Split.TEST):
            if len(within := np.flatnonzero(data.split[rows] == part)):
                metrics[part.name.lower()] = classifier.measure(ranking[within], truth[within])

        names = pa.array(data.classes + data.unseen_classes, pa.string()).take(truth.indices)
        true_labels = pa.ListArray.from_arrays(truth.indptr, names)
        if not data.multi_label:
            true_labels = pc.binary_join(true_labels, "|")
        parts = pa.array([Split(part).name.lower() for part in data.split[rows]], pa.string())
        predictions = classifier.table(query, ranking).append_column("true_label", true_labels)
        return classifier, metrics, predictions.append_column("split", parts)

    def _warn_of_unused(self) -> None:
        data, options = self.data, self.options
        given = {
            "context": (any(data.contexts or ()), f"the contexts ({options.context_column!r})"),
            "taxonomy": (any(data.paths or ()), f"the taxonomy ({options.taxonomy_column!r})"),
            "graph": (data.links is not None, "the graph"),
        }
        for kind, (present, described) in given.items():
            if present and kind not in self.config.uses:
                warn(f"With these settings, {self.config.name} does not use {described}.")
