"""One training run, from a data set to a model and its figures, for launchers and estimators."""

import dataclasses
import functools
import json
from pathlib import Path
from typing import Any

import numpy as np

from shorttext_jax.data.aliases import Aliases
from shorttext_jax.data.carry_over import with_classes
from shorttext_jax.data.class_changes import mapped_list
from shorttext_jax.data.class_list import ClassList
from shorttext_jax.data.class_map import ClassMap
from shorttext_jax.data.columns import listing
from shorttext_jax.data.dataset import Dataset, LinkTables, Query, Split
from shorttext_jax.data.kept_corrections import KEPT_FILE, Correction, write_kept
from shorttext_jax.data.label_sources import first_labels
from shorttext_jax.data.options import DataOptions
from shorttext_jax.data.repeats import text_keys
from shorttext_jax.data.source_column import Source
from shorttext_jax.inference.classifier import Classifier
from shorttext_jax.inference.held_out import HeldOut
from shorttext_jax.inference.outcome import Outcome
from shorttext_jax.models import MODELS
from shorttext_jax.runs import run_files, run_folder
from shorttext_jax.runs.comparison import comparison
from shorttext_jax.runs.judging import Judgement
from shorttext_jax.runs.machine_labels import Trust, weighted
from shorttext_jax.runs.model_folder import load_model
from shorttext_jax.runs.origin import Origin
from shorttext_jax.runs.record import CLASS_MAP, Record, fingerprints, source_hash
from shorttext_jax.runs.results import Results
from shorttext_jax.runs.rounds import Round, followed_by, read_rounds
from shorttext_jax.runs.run_encoder import chosen_encoder, pinned_encoder
from shorttext_jax.runs.training_rows import without_rows
from shorttext_jax.training import cluster
from shorttext_jax.training.config import ModelConfig
from shorttext_jax.training.scorer import Fitted
from shorttext_jax.training.workspace import Workspace
from shorttext_jax.util.devices import explaining_memory
from shorttext_jax.util.digest import digest
from shorttext_jax.util.errors import warn
from shorttext_jax.util.files import write_text
from shorttext_jax.util.flagfile import format_flags
from shorttext_jax.util.memory import release_freed_memory

_UNCALIBRATED = (
    "This model has no labelled rows to calibrate on, so its probabilities are uncalibrated."
)


@dataclasses.dataclass(frozen=True)
class Run:
    config: ModelConfig
    data: Dataset
    options: DataOptions = dataclasses.field(default_factory=DataOptions)
    sources: dict[str, str] = dataclasses.field(default_factory=dict)  # --data, --edges and so on
    label_type: str = "str"
    origin: Origin | None = None  # `data` has been through its `extend`.
    indicator_columns: int = 0
    later_links: LinkTables | None = None
    plain_hold_out: bool = False  # A study sets this, so that no model learns held-out rows.
    corrections: tuple[Correction, ...] | None = None  # The folder keeps them. `data` has them.
    class_map: ClassMap = dataclasses.field(default_factory=ClassMap)  # The same holds for this.
    aliases: Aliases = dataclasses.field(default_factory=Aliases)  # They have the earlier maps too.

    def execute(
        self, workspace: Workspace, overwrite: bool = False
    ) -> tuple[Classifier, dict[str, Any]]:
        """Trains or resumes, and returns the model with what `metrics.json` holds."""
        self.config.check(self.data)
        folder, origin = workspace.folder, self.origin
        earlier = None if overwrite else Record.open(folder)
        config = earlier.config_as_begun(self.config) if earlier else self.config
        if config.encoder == "auto":
            seen = self.data.for_training(learn_held_out=not self.plain_hold_out)
            config = dataclasses.replace(
                config, encoder=chosen_encoder(config, seen, origin, earlier)
            )
        if config != self.config:
            return dataclasses.replace(self, config=config).execute(workspace, overwrite)
        pinned, identity = pinned_encoder(config, origin, earlier, workspace)
        self._warn_of_unused()
        if origin:
            workspace.take_vectors(run_files.run_of(origin.folder))
        if folder is None or not cluster.is_first():
            cluster.wait_for_all()  # The first process must claim the folder before others use it.
            results, metrics = self._train(pinned, workspace)
            return results.model, metrics

        with run_folder.locked(folder):
            workspace.take_vectors(folder)  # Claiming the folder may delete its stages.
            inputs = {k: v for k, v in self.sources.items() if k in run_files.FILE_FLAGS}
            record, is_corrected = self.record(identity, earlier), self.corrections is not None
            start = run_folder.claim(folder, record, inputs, config.epochs, overwrite, is_corrected)
            if self.corrections is not None:
                write_kept(self.corrections, folder / KEPT_FILE)
            if self.class_map:
                self.class_map.write(folder / run_files.KEPT_MAP)
            else:
                (folder / run_files.KEPT_MAP).unlink(missing_ok=True)
            if start == "afresh" or not (folder / run_files.FLAGS).exists():
                self._write_flags(folder)
            cluster.wait_for_all()
            if start == "finished":
                metrics = json.loads((folder / "metrics.json").read_bytes())
                return load_model(folder, with_held_out=True), metrics
            results, metrics = self._train(pinned, workspace)
            model = results.model
            rows = self._rows_to_keep(model)
            results.save(metrics, self._rounds(results, folder), rows, self.sources, folder)
            self._write_flags(folder)  # --epochs may have grown.
        return model, metrics

    @functools.cached_property
    def answers(self) -> list[Correction]:
        """The corrections, with their labels as they are after the class map."""
        return [*map(self.aliases.of_correction, self.corrections or ())]

    def trusted_data(
        self, config: ModelConfig, workspace: Workspace
    ) -> tuple[Dataset, Trust | None]:
        """Returns the data with the labels that no person gave weighted, or left out."""
        labels = first_labels(self.data, self.answers)
        (rows,) = np.nonzero(labels.sources == Source.MACHINE)
        if not len(rows):
            return self.data, None
        if self.origin and self.origin.labels_rows:  # The teacher labels those rows better.
            return weighted(self.data, rows, 0), None
        trust = Trust.of(labels, self.answers, config, workspace)
        return weighted(self.data, rows, trust.weight), trust

    def _rows_to_keep(self, model: Classifier) -> Dataset | None:
        if self.config.instead_of_continuing or self.plain_hold_out:  # These are never continued.
            return None
        if model.graph:
            return without_rows(self.data) if self.data.descriptions else None
        return self.data

    def _settings(self) -> dict[str, Any]:
        config, options = dataclasses.asdict(self.config), dataclasses.asdict(self.options)
        return {"model": self.config.name, **config, **options}

    def record(self, encoder: dict[str, str], earlier: Record | None) -> Record:
        settings = self._settings() | {"init_from": None, "teacher": None}
        del settings["epochs"]  # They may grow on resume.
        if self.origin:
            settings[self.origin.flag] = f"model {self.origin.checksum[:12]}"
        mapped = {CLASS_MAP: digest(self.class_map.changes)} if self.class_map else {}
        record = Record(settings, fingerprints(self.data) | mapped, source_hash(), encoder)
        return record.begun_as(earlier) if earlier else record

    def _write_flags(self, folder: Path) -> None:
        flags = dict(self.sources)
        if self.corrections is not None:
            # The reviewed files may be lost or replaced, so the flags name the run's copy.
            flags["corrections"] = str(folder.absolute() / KEPT_FILE)
        flags.pop("class_map", None)
        if self.class_map:
            flags["class_map"] = str(folder.absolute() / run_files.KEPT_MAP)
        write_text(folder / run_files.FLAGS, format_flags(flags | self._settings()))

    def _train(self, pinned: ModelConfig, workspace: Workspace) -> tuple[Results, dict[str, Any]]:
        """Returns the final model, with all that is known of how good it is."""
        origin, (data, trust) = self.origin, self.trusted_data(pinned, workspace)
        learns_held_out = not self.plain_hold_out and (
            self.config.learns_from_held_out or bool(origin and origin.knows_held_out)
        )
        if learns_held_out:  # A class may have validation rows alone.
            data = with_classes(data, data.labels_of(Split.VALIDATION))
        seen = data.for_training(learn_held_out=learns_held_out)
        with explaining_memory(self.config):
            fit = MODELS[self.config.name].fit()
            fitted = Fitted.of(
                fit(pinned, seen, workspace, origin.earlier(data) if origin else None)
            )
        release_freed_memory()
        labels = first_labels(data, self.answers)
        judgement = Judgement.of(self._uncalibrated(fitted, seen), labels, seen, fitted, origin)
        if not judgement.model.calibration.is_fitted and (seen.descriptions or not seen.labels.nnz):
            warn(_UNCALIBRATED)
        judged = judgement.model.having_learnt(seen, Split.TRAIN)
        final = self._final(judged, fitted, seen, judgement.outcome(judgement.scored))
        outcomes = [
            Outcome.of_part(judged if part in seen.learnt_parts else final, labels, part, fitted)
            for part in (Split.VALIDATION, Split.TEST)
        ]
        results = Results.of(final, outcomes, judgement, fitted, self._unlabelled(seen), workspace)
        metrics = self._metrics(results, workspace)
        return results, metrics | ({"machine_labels": trust.metrics()} if trust else {})

    def _uncalibrated(self, fitted: Fitted, seen: Dataset) -> Classifier:
        """Returns the model that has learnt only the training rows."""
        options, changes = self.options, self.aliases.class_map.changes
        if "columns" not in self.config.uses:
            options = dataclasses.replace(options, feature_columns="")
        return Classifier(
            self.config,
            fitted.judged,
            seen.classes,
            0.5 if seen.multi_label else None,
            options,
            self.label_type,
            trained=self.origin.unscorable if self.origin else None,
            indicator_columns=self.indicator_columns,
            later_links=self.later_links,
            paths=self._paths(seen),
            names=[seen.names.get(label, label) for label in seen.classes] if seen.names else None,
            node_codes=[[code, *path] for code, path in seen.nodes.items()] or None,
            class_changes=list(map(list, changes)) or None,
        )

    def _final(
        self, judged: Classifier, fitted: Fitted, seen: Dataset, checked: Outcome
    ) -> Classifier:
        """Returns the model to save, which takes the judged one's calibration."""
        held_out = HeldOut.of_data(seen)
        inherited = self.origin.inherited if self.origin else None
        final = dataclasses.replace(judged, scorer=fitted.final, trained=inherited)
        final = final.having_learnt(seen, *seen.learnt_parts)
        if self.config.learns_from_held_out:
            final = final.having_seen(seen.query(seen.partly_labelled()))
            keys = text_keys(checked.query.texts)
            held_out = dataclasses.replace(held_out, checked=keys, checked_right=checked.right)
            if len(seen.rows(*seen.learnt_parts)) > len(seen.rows(Split.TRAIN)):
                held_out = held_out.with_judged(fitted.judged, fitted.final, judged.trained)
        return dataclasses.replace(final, held_out=held_out)

    def _unlabelled(self, seen: Dataset) -> Query:
        """Returns unlabelled rows that the model has not learnt from."""
        if self.origin and self.origin.labels_rows:
            return seen.query(self.origin.unseen(seen))
        return seen.query(seen.set_aside())

    def _paths(self, data: Dataset) -> list[str] | None:
        """Returns each class's path. One that these rows do not give is the earlier model's."""
        earlier = self.origin and self.origin.model
        known = {}
        if earlier and earlier.paths:
            steps = (tuple(filter(None, path.split(">"))) for path in earlier.paths)
            old = ClassList(
                {}, dict(zip(earlier.classes, steps, strict=True)), dict(earlier.aliases.names)
            )
            known = mapped_list(old, self.aliases.class_map).paths
        given = zip(data.classes, data.paths or [()] * len(data.classes), strict=True)
        paths = [">".join(path or known.get(name, ())) for name, path in given]
        return paths if any(paths) else None

    def _metrics(self, results: Results, workspace: Workspace) -> dict[str, Any]:
        metrics, origin = results.metrics(), self.origin
        if origin and not origin.labels_rows:
            held_out = results.judgement.outcome(results.judgement.scored)
            held_out = held_out.followed_by(results.named_test) if results.named_test else held_out
            metrics["comparison"] = comparison(origin, self.data, held_out, workspace)
        return metrics | (origin.comparison(self.data, *results[:2]) if origin else {})

    def _rounds(self, results: Results, folder: Path) -> list[Round]:
        """Returns the folder's rounds, followed by this one."""
        latest = Round.of(self.data, results.verdict.estimate)
        return followed_by(read_rounds(folder), latest, continues=bool(self.corrections))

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
