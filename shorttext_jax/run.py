"""One training run, from a data set to a model and its figures, for launchers and estimators."""

import dataclasses
import json
from typing import Any

import numpy as np
import pyarrow as pa

from shorttext_jax import run_files
from shorttext_jax.classifier import Classifier
from shorttext_jax.config import ModelConfig
from shorttext_jax.data.dataset import Dataset, LinkTables, Split
from shorttext_jax.data.options import DataOptions
from shorttext_jax.data.write import write_table
from shorttext_jax.devices import explaining_memory
from shorttext_jax.errors import warn
from shorttext_jax.files import write_text
from shorttext_jax.flagfile import format_flags
from shorttext_jax.model_folder import save_model
from shorttext_jax.origin import Origin
from shorttext_jax.outcome import Outcome
from shorttext_jax.report.page import render_report
from shorttext_jax.text import hub
from shorttext_jax.training import cluster, run_folder
from shorttext_jax.training.workspace import Workspace


@dataclasses.dataclass(frozen=True)
class Run:
    config: ModelConfig
    data: Dataset
    options: DataOptions = dataclasses.field(default_factory=DataOptions)
    sources: dict[str, str] = dataclasses.field(default_factory=dict)  # --data, --edges and so on
    label_type: str = "str"
    origin: Origin | None = None  # `data` has been through its `extend`
    indicator_columns: int = 0
    later_links: LinkTables | None = None

    def execute(
        self, workspace: Workspace, overwrite: bool = False
    ) -> tuple[Classifier, dict[str, Any]]:
        """Trains or resumes, and returns the best model with what `metrics.json` holds."""
        self.config.check(self.data)
        folder = workspace.folder
        earlier = run_files.read_record(folder) if folder and not overwrite else None
        pinned, encoder = self._pinned(earlier)
        self._warn_of_unused()
        if folder is None or not cluster.is_first():
            cluster.wait_for_all()  # until the first process has claimed the folder
            classifier, outcomes = self._train(pinned, workspace)
            return classifier, self._metrics(outcomes, workspace)
        settings = {
            "model": self.config.name,
            **dataclasses.asdict(self.config),
            **dataclasses.asdict(self.options),
        }
        flags = format_flags(self.sources | settings)
        with run_folder.locked(folder):
            started_from: dict[str, str | None] = {"init_from": None, "teacher": None}
            if self.origin:
                started_from[self.origin.flag] = f"model {self.origin.checksum[:12]}"
            defaults = {field.name: field.default for field in dataclasses.fields(self.config)}
            inputs = [self.sources[name] for name in self.sources.keys() & run_files.FILE_FLAGS]
            run_folder.claim(
                folder, settings | started_from, defaults, self.data, encoder, inputs, overwrite
            )
            if not (folder / "config.flags").exists():
                write_text(folder / "config.flags", flags)
            cluster.wait_for_all()
            classifier, outcomes = self._train(pinned, workspace)
            metrics = self._metrics(outcomes, workspace)
            save_model(classifier, folder)
            predictions = pa.concat_tables(outcome.table() for outcome in outcomes)
            write_table(predictions, str(folder / "predictions.parquet"))
            report = render_report(classifier, [o for o in outcomes if len(o)], workspace.history)
            write_text(folder / "report.html", report)
            write_text(folder / "config.flags", flags)  # --epochs may have grown
            write_text(folder / "metrics.json", json.dumps(metrics, indent=2) + "\n")
        return classifier, metrics

    def _pinned(self, earlier: dict[str, Any] | None) -> tuple[ModelConfig, dict[str, str]]:
        """The config with its encoder at one revision, a resumed run's own, and what that is."""
        config = self.config
        if config.encoder == "none" or (self.origin and self.origin.holds_encoder(config)):
            return config, {}
        same = earlier and earlier["settings"].get("encoder") == config.encoder
        revision = earlier.get("encoder", {}).get("revision") if earlier and same else None
        if not revision:
            config.check_encoder()
        source, record = hub.pin(config.encoder, revision)
        return dataclasses.replace(config, encoder=source), record

    def _train(self, pinned: ModelConfig, workspace: Workspace) -> tuple[Classifier, list[Outcome]]:
        data, earlier = self.data, self.origin.earlier(self.data) if self.origin else None
        with explaining_memory(self.config):
            classifier = Classifier.fit(pinned, data, self.options, workspace, earlier)
        trained = classifier.trained
        if self.origin and trained is not None and self.origin.model.trained is not None:
            trained = np.union1d(trained, self.origin.model.trained)
        classifier = dataclasses.replace(
            classifier,
            config=self.config,
            trained=trained,
            label_type=self.label_type,
            indicator_columns=self.indicator_columns,
            later_links=self.later_links,
        )
        outcomes = []
        for part in (Split.VALIDATION, Split.TEST):
            query, truth = data.query(rows := data.rows(part)), data.labels[rows]
            names, ranking = data.classes + data.unseen_classes, classifier.rank(query)
            outcomes.append(Outcome(part.name.lower(), classifier, query, ranking, truth, names))
        return classifier, outcomes

    def _metrics(self, outcomes: list[Outcome], workspace: Workspace) -> dict[str, Any]:
        devices = workspace.history[-1]["devices"] if workspace.history else 1
        metrics = {"model": self.config.name, "devices": devices}
        for outcome in filter(len, outcomes):
            metrics[outcome.name] = outcome.metrics
            # A split that the user named is scored as it is, so this is the figure for new texts.
            (new,) = np.nonzero(~outcome.model.trained_on(outcome.query))
            if len(new) < len(outcome):
                repeats = {"repeats_left_out": len(outcome) - len(new)}
                figures = outcome.take(new).metrics if len(new) else {"rows": 0}
                metrics[f"{outcome.name}_new_texts"] = figures | repeats
        return metrics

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
