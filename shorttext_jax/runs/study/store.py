"""Keeps finished runs in a folder. A run is named by its settings and data, so studies share it."""

import dataclasses
import json
import shutil
from pathlib import Path
from typing import Any

import filelock
import jax
import numpy as np

from shorttext_jax.data.dataset import Split
from shorttext_jax.evaluation.metrics import headline
from shorttext_jax.experts.plan import wants_8_bits
from shorttext_jax.inference.classifier import Classifier
from shorttext_jax.runs import migration
from shorttext_jax.runs.model_folder import load_model
from shorttext_jax.runs.record import fingerprints, source_hash
from shorttext_jax.runs.run import Run
from shorttext_jax.runs.study.trial import Place, Trial
from shorttext_jax.training.workspace import Workspace
from shorttext_jax.util.digest import digest
from shorttext_jax.util.errors import InputError
from shorttext_jax.util.files import write_text, writing
from shorttext_jax.util.storage import to_parts


class Store:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.under_other_code: set[Path] = set()
        with writing(folder):
            for name in ("runs", "stages", "locks"):
                (folder / name).mkdir(parents=True, exist_ok=True)

    def finished(self, place: Place, run: Run, noise: float) -> Trial | None:
        """Returns the run's results if the store has them, and otherwise None."""
        folder = self._run_folder(run)
        try:
            record = json.loads(_record_path(folder, noise).read_text(encoding="utf-8"))
        except (FileNotFoundError, ValueError):
            return None
        if record.pop("source") != source_hash():
            self.under_other_code.add(folder)
        return Trial(place, folder=folder, **record)

    def complete(self, place: Place, run: Run, noise: float, *, wait: bool) -> Trial | None:
        """Trains or resumes a run. Without `wait`, it returns None if another study is on it."""
        if not len(run.data.rows(Split.TEST)):
            raise InputError("There are no test rows to compare on. Mark some, or pass --folds.")
        folder = self._run_folder(run)
        lock = filelock.FileLock(self._folder / "locks" / folder.name, blocking=wait)
        try:
            with lock:
                if not self.finished(place, run, noise):
                    record = _measure(self._model(run, folder), run, folder, noise)
                    write_text(_record_path(folder, noise), json.dumps(record))
        except filelock.Timeout:
            return None
        return self.finished(place, run, noise)

    def _run_folder(self, run: Run) -> Path:
        # The options that came later show in the data's fingerprints.
        later = migration.later_options()
        options = {k: v for k, v in dataclasses.asdict(run.options).items() if k not in later}
        key = digest(
            _named_settings(run), options, fingerprints(run.data), run.config.file_contents()
        )
        return self._folder / "runs" / f"{run.config.name}-{key[:12]}"

    def _model(self, run: Run, folder: Path) -> Classifier:
        if (folder / "metrics.json").exists():
            return load_model(folder)
        jax.clear_caches()  # or the compiled steps of hundreds of runs would pile up
        run = dataclasses.replace(run, plain_hold_out=True)
        model, _ = run.execute(Workspace(folder, True, shared=self._folder / "stages"))
        for name in ("checkpoints", "stages"):  # these are large, and of no more use
            shutil.rmtree(folder / name, ignore_errors=True)
        return model


def _named_settings(run: Run) -> dict[str, Any]:
    """Returns the settings that name a run.

    One that was added later counts only where it has an effect, so stored runs keep their names.
    """
    config: Any = run.config
    data, settings = run.data, dataclasses.asdict(config)
    rows = len(data.rows(Split.TRAIN))
    as_the_paper = "whiten" in settings and not (config.mini_batch(rows) or config.whitens(rows))
    has_unlabelled_contexts = data.contexts and Split.UNLABELLED in data.split
    has_no_effect = {
        "unlabelled_context": not (settings.get("unlabelled_context") and has_unlabelled_contexts),
        "batch_size": as_the_paper,
        "whiten": as_the_paper,
        "encoder_bits": "encoder_bits" in settings and not wants_8_bits(config, data),
        "without_experts": not settings.get("without_experts"),
    }
    return {name: value for name, value in settings.items() if not has_no_effect.get(name)}


def _record_path(folder: Path, noise: float) -> Path:
    return folder / f"figures_at_noise_{noise}.json"


def _measure(model: Classifier, run: Run, folder: Path, noise: float) -> dict[str, Any]:
    """Returns what a study records of a run, with `noise` added to the test rows' features."""
    metrics = json.loads((folder / "metrics.json").read_text(encoding="utf-8"))
    lines = (folder / "history.jsonl").read_text() if (folder / "history.jsonl").exists() else ""
    history = [json.loads(line) for line in lines.splitlines()]
    arrays = (
        np.asarray(part)
        for name, part in to_parts(model.scorer).items()
        if not isinstance(part, list) and not name.startswith("graph/")
    )
    figures = {"parameters": sum(array.size for array in arrays if array.dtype.kind == "f")}
    if history:
        figures["seconds"] = sum(record["seconds"] for record in history)
    if losses := [record["validation_loss"] for record in history if "validation_loss" in record]:
        figures["validation_loss"] = min(losses)

    if noise:
        rng = np.random.default_rng(run.config.seed)

        def disturbed(features: np.ndarray) -> np.ndarray:
            return features + noise * rng.standard_normal(features.shape, np.float32)

        scorer: Any = model.scorer
        model = dataclasses.replace(model, scorer=dataclasses.replace(scorer, noise=disturbed))
    rows = run.data.rows(Split.TEST)
    ranking, truth = model.rank(run.data.query(rows)), run.data.labels[rows]
    mistakes = (ranking.indicator(model.threshold, truth.shape[1]) != truth).sum(axis=1)
    return {
        "figures": model.measure(ranking, truth) | figures,
        "validation": headline(metrics["validation"]) if "validation" in metrics else 0.0,
        "test_rows": digest(run.data.query(rows).texts),
        "right": "".join(np.where(mistakes, "0", "1")),
        "history": history,
        "source": json.loads((folder / "run.json").read_text(encoding="utf-8"))["source"],
    }
