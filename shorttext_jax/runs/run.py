"""One training run, from a data set to a model and its figures, for launchers and estimators."""

import dataclasses
import json
from typing import Any

import numpy as np

from shorttext_jax.data.carry_over import with_classes
from shorttext_jax.data.columns import listing
from shorttext_jax.data.dataset import Dataset, LinkTables, Split
from shorttext_jax.data.kept_corrections import KEPT_FILE, Correction, write_kept
from shorttext_jax.data.options import DataOptions
from shorttext_jax.encoders import hub
from shorttext_jax.encoders.choice import CHOICES, choose_encoder
from shorttext_jax.experts.expert import has_few_labels
from shorttext_jax.inference.classifier import Classifier
from shorttext_jax.inference.outcome import Outcome
from shorttext_jax.models import MODELS
from shorttext_jax.runs import migration, run_files, run_folder
from shorttext_jax.runs.model_folder import load_model, with_earlier_state
from shorttext_jax.runs.origin import Origin
from shorttext_jax.runs.results import save_with_results
from shorttext_jax.training import cluster
from shorttext_jax.training.config import ModelConfig
from shorttext_jax.training.workspace import Workspace
from shorttext_jax.util.devices import explaining_memory
from shorttext_jax.util.errors import EncoderError, warn
from shorttext_jax.util.files import write_text
from shorttext_jax.util.flagfile import format_flags

_UNCALIBRATED = (
    "This model has no labelled rows to calibrate on, so its probabilities are uncalibrated. Label"
    " a few training rows of each class."
)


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
    plain_hold_out: bool = False  # no model learns from held-out rows, as a study needs
    corrections: tuple[Correction, ...] | None = None  # for the folder to keep; `data` has them

    def execute(
        self, workspace: Workspace, overwrite: bool = False
    ) -> tuple[Classifier, dict[str, Any]]:
        """Trains or resumes, and returns the best model with what `metrics.json` holds."""
        self.config.check(self.data)
        folder = workspace.folder
        record = run_files.read_record(folder) if folder and not overwrite else None
        config = migration.as_begun(self.config, record)
        if config.encoder == "auto":
            config = dataclasses.replace(config, encoder=self._chosen_encoder(record))
        if config != self.config:
            return dataclasses.replace(self, config=config).execute(workspace, overwrite)
        pinned, encoder, workspace.encoder = self._pinned(record)
        self._warn_of_unused()
        if self.origin:
            workspace.take_vectors(run_files.run_of(self.origin.folder))
        if folder is None or not cluster.is_first():
            cluster.wait_for_all()  # until the first process has claimed the folder
            classifier, outcomes = self._train(pinned, workspace)
            return classifier, self._metrics(classifier, outcomes, workspace)
        settings = {
            "model": self.config.name,
            **dataclasses.asdict(self.config),
            **dataclasses.asdict(self.options),
        }
        corrected = self.corrections is not None
        # The reviewed files may be lost or replaced, so `config.flags` names the run's copy.
        kept = {"corrections": str(folder.absolute() / KEPT_FILE)} if corrected else {}
        flags = format_flags(self.sources | kept | settings)
        with run_folder.locked(folder):
            started_from: dict[str, str | None] = {"init_from": None, "teacher": None}
            if self.origin:
                started_from[self.origin.flag] = f"model {self.origin.checksum[:12]}"
            inputs = {k: v for k, v in self.sources.items() if k in run_files.FILE_FLAGS}
            workspace.take_vectors(folder)  # before its stages may be deleted
            afresh = run_folder.claim(
                folder, settings | started_from, self.data, encoder, inputs, overwrite, corrected
            )
            if self.corrections is not None:
                write_kept(self.corrections, folder / KEPT_FILE)
            if afresh or not (folder / "config.flags").exists():
                write_text(folder / "config.flags", flags)
            cluster.wait_for_all()
            if migration.stays_as_it_is(folder, self.config):
                return load_model(folder), json.loads((folder / "metrics.json").read_bytes())
            classifier, outcomes = self._train(pinned, workspace)
            metrics = self._metrics(classifier, outcomes, workspace)
            save_with_results(classifier, outcomes, metrics, workspace.history, folder)
            write_text(folder / "config.flags", flags)  # --epochs may have grown
        return classifier, metrics

    def _chosen_encoder(self, record: dict[str, Any] | None) -> str:
        """An earlier model and a resumed run keep theirs."""
        if self.origin and self.config.name != "student":
            return self.origin.model.config.encoder
        if record and (earlier := record["settings"].get("encoder")) in CHOICES:
            return earlier
        data = self.data
        texts = data.query(data.rows(Split.TRAIN, Split.UNLABELLED)).texts
        listed = [f"{name} {own}".replace("_", " ") for name, own in data.descriptions.items()]
        seen = data.for_training(learn_held_out=not self.plain_hold_out)
        whole = seen.with_training(seen.rows(*seen.learnt_parts))
        large = getattr(self.config, "fine_tune_layers", 0) > 0 and has_few_labels(whole)
        return choose_encoder(texts or listed, large=large)

    def _pinned(self, record: dict[str, Any] | None) -> tuple[ModelConfig, dict[str, str], Any]:
        """The config with its encoder at one revision, a resumed run's own; its digest; itself."""
        config = self.config
        if self.origin and config.has_encoder_of(self.origin.model.config):
            return config, {}, None
        if config.encoder == "none" and not config.encoder_family:
            return config, {}, None
        same = record and record["settings"].get("encoder") == config.encoder
        revision = record.get("encoder", {}).get("revision") if record and same else None
        try:
            pinned = dataclasses.replace(config, encoder=hub.pin(config.encoder, revision))
            encoder = MODELS[config.name].scorer().fetch(pinned)  # before the folder is touched
        except EncoderError as error:
            if not config.encoder_family:
                raise
            advice = f"needs --encoder to be the name or folder of {config.encoder_family}."
            raise EncoderError(error.args[0], f"{config.name} {advice}") from error
        return pinned, hub.identity(pinned.encoder), encoder

    def _train(self, pinned: ModelConfig, workspace: Workspace) -> tuple[Classifier, list[Outcome]]:
        origin, data = self.origin, self.data
        learns = not self.plain_hold_out and (
            self.config.learns_from_held_out or bool(origin and origin.knows_held_out)
        )
        if learns:  # a class may have validation rows alone
            names = data.classes + data.unseen_classes
            own = data.labels[data.rows(Split.VALIDATION)].indices
            data = with_classes(data, [names[label] for label in np.unique(own)])
        seen = data.for_training(learn_held_out=learns)
        with explaining_memory(self.config):
            fit = MODELS[self.config.name].scorer().fit
            scorer = fit(pinned, seen, workspace, origin.earlier(data) if origin else None)
        held_out, reads_columns = scorer.held_out(), "columns" in self.config.uses
        unscored = Classifier(
            self.config,
            held_out.scorer if held_out else scorer,
            data.classes,
            0.5 if data.multi_label else None,
            self.options
            if reads_columns
            else dataclasses.replace(self.options, feature_columns=""),
            self.label_type,
            trained=origin.unscorable if origin else None,
            indicator_columns=self.indicator_columns,
            later_links=self.later_links,
            paths=self._paths(data),
        )
        before = unscored.calibrated(seen, held_out).having_learnt(seen, Split.TRAIN)
        if not len(before.calibration.correct) and (data.descriptions or not seen.labels.nnz):
            warn(_UNCALIBRATED)
        classifier = dataclasses.replace(
            before, scorer=scorer, trained=origin.model.trained if origin else None
        )
        classifier = classifier.having_learnt(seen, *seen.learnt_parts)
        if self.config.learns_from_held_out:
            classifier = classifier.having_seen(data.query(data.partly_labelled()))
        if learns and self.config.learns_from_held_out:  # a student must stay small
            classifier = with_earlier_state(classifier, before)
        outcomes = [
            Outcome.of_part(
                before if part in seen.learnt_parts else classifier, data, part, held_out
            )
            for part in (Split.VALIDATION, Split.TEST)
        ]
        return classifier, outcomes

    def _paths(self, data: Dataset) -> list[str] | None:
        """A class that these rows give no path keeps the earlier model's."""
        earlier = self.origin and self.origin.model
        known = dict(zip(earlier.classes, earlier.paths or (), strict=False)) if earlier else {}
        own = zip(data.classes, data.paths or [()] * len(data.classes), strict=True)
        paths = [">".join(path) or known.get(name, "") for name, path in own]
        return paths if any(paths) else None

    def _metrics(
        self, model: Classifier, outcomes: list[Outcome], workspace: Workspace
    ) -> dict[str, Any]:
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
        return metrics | (self.origin.comparison(self.data, model, outcomes) if self.origin else {})

    def _warn_of_unused(self) -> None:
        data, options = self.data, self.options
        given = {
            "context": (any(data.contexts or ()), f"the contexts ({options.context_column!r})"),
            "taxonomy": (any(data.paths or ()), f"the taxonomy ({options.taxonomy_column!r})"),
            "columns": (bool(data.columns), f"the columns {listing(data.columns)}"),
            "graph": (data.links is not None, "the graph"),
        }
        for kind, (present, described) in given.items():
            if present and kind not in self.config.uses:
                warn(f"With these settings, {self.config.name} does not use {described}.")
