"""Refits a quick model after each label, and keeps a queue of the rows that it would learn from."""

import dataclasses
import threading
from typing import NamedTuple

import numpy as np

from shorttext_jax.data.dataset import Dataset, Query, Split
from shorttext_jax.data.label_sources import first_labels
from shorttext_jax.data.source_column import Source
from shorttext_jax.data.subset import take_rows
from shorttext_jax.discovery.vectors import Embed
from shorttext_jax.encoders.choice import choose_encoder
from shorttext_jax.experts.features import VectorCache
from shorttext_jax.experts.plan import FEW_LABELS
from shorttext_jax.experts.stack import Stack
from shorttext_jax.inference.classifier import Classifier
from shorttext_jax.inference.informative import MOST_ROWS, RowPicker
from shorttext_jax.inference.quick_model import first_model, quick_model
from shorttext_jax.labelling.ledger import Ledger
from shorttext_jax.labelling.project import Project
from shorttext_jax.labelling.trainer import Trainer
from shorttext_jax.labelling.worker import Worker
from shorttext_jax.runs.machine_labels import weighted
from shorttext_jax.runs.run import Run
from shorttext_jax.training.workspace import Workspace
from shorttext_jax.util.blocks import blocks

SUGGESTIONS = 5
_FIRST_ROWS, _ROWS_PER_STEP, _MOST_EMBEDDED = 800, 200, 300_000
_QUEUE_ROWS, _STALE_AFTER = 40, 8  # The queue is made again at the latest after so many changes.
_LEAST_OPEN_SHARE = 0.3  # With less of the sample unlabelled, another is drawn.


class Suggester(NamedTuple):
    """A model, with all the rows placed for it."""

    model: Classifier
    query: Query
    version: int  # Of the ledger, when the model read it.


class Learner:
    """It learns from every labelled row and from a sample of the others.

    The sample grows as the encoder reads the rows, so that a large file does not delay the start.
    """

    def __init__(self, project: Project, ledger: Ledger, trainer: Trainer) -> None:
        self._project, self._ledger, self._trainer = project, ledger, trainer
        self._workspace, self._has_stopped = Workspace(), False
        order = np.random.default_rng(0).permutation(len(ledger.labels))
        self._order = order[
            np.argsort([ledger.labels[row] is not None for row in order], kind="stable")
        ]
        self._sample, self.queue_version = self._order[:0], -_STALE_AFTER
        self._picker: RowPicker | None = None
        self.suggester: Suggester | None = None
        self.queue: list[int] = []
        self.embed: Embed | None = None
        self.embedded, self.to_embed = 0, min(len(order), _MOST_EMBEDDED)
        self.is_ready = threading.Event()  # The encoder has read enough rows to begin.
        self.worker, self.embedder = Worker(self._refit), Worker(self._embed_rows)
        self.embedder.wake()

    def stop(self) -> None:
        self._has_stopped = True
        self.worker.stop()
        self.embedder.stop()

    def workspace(self) -> Workspace:
        """Returns a workspace for another thread, which shares the encoder and its vectors."""
        return Workspace(encoder=self._workspace.encoder, vectors=self._workspace.vectors)

    def unlabelled_sample(self, most: int) -> np.ndarray:
        labels = self._ledger.labels
        return np.array([row for row in self._order if labels[row] is None][:most], int)

    def _embed_rows(self) -> None:
        project, workspace, texts = (
            self._project,
            self._workspace,
            self._project.inputs.merged.texts,
        )
        config, trained = project.config, self._trainer.trained
        earlier = trained.model if trained else project.origin and project.origin.model
        for folder in (project.folder, *([project.origin.folder] if project.origin else ())):
            workspace.take_vectors(folder)
        if earlier and config.encoder in ("auto", earlier.config.encoder):
            workspace.encoder = earlier.scorer.pretrained()
        elif config.encoder != "none":
            name = choose_encoder(texts) if config.encoder == "auto" else config.encoder
            workspace.encoder = Stack.fetch(dataclasses.replace(config, encoder=name))
        if workspace.encoder:
            self.embed = VectorCache(workspace.encoder, workspace).embed
        wanted = _FIRST_ROWS
        for block in blocks(self._order[: self.to_embed], _ROWS_PER_STEP):
            if self.embed and not self._has_stopped:
                self.worker.wait()  # A refit is more urgent.
                self.embed([texts[row] for row in block])
            self.embedded += len(block)
            if self.embed and wanted and self.embedded >= wanted:
                wanted = 0 if wanted == MOST_ROWS else min(3 * wanted, MOST_ROWS)
                self.is_ready.set()
                self.worker.wake()
        self.is_ready.set()
        self.worker.wake()

    def _refit(self) -> None:
        ledger, project = self._ledger, self._project
        if len(ledger.index.classes) < 2:
            self.suggester, self.queue = None, []
        if not self.is_ready.is_set() or len(ledger.index.classes) < 2:
            return
        version, run = ledger.version, project.planned_run()
        if ledger.from_files(run.corrections or ()) != ledger.files_taken:
            ledger.reload()  # Someone has run `train` with a review meanwhile.
        rows = self._working_rows(run.data)
        data, trained = take_rows(self._trusted(run), rows), self._trainer.trained
        self._workspace = workspace = dataclasses.replace(
            self._workspace, results={}, earlier_results=self._workspace.results
        )
        if trained:
            model = quick_model(trained.model, data, workspace)
        elif data.labelled_count <= FEW_LABELS and not project.config.fine_tune_layers:
            model = first_model(project.config, data, workspace)
        else:
            return  # It would take as long as `train`, which is under way.
        model = dataclasses.replace(model, scorer=model.scorer.cached_in(workspace))
        everyone = Query(run.data.texts, run.data.ids, project.links, run.data.columns)
        query = model.scorer.placed(everyone, quiet=True)
        self.suggester = Suggester(model, query, version)

        # The suggestions come first, so the queue waits while labels keep arriving.
        is_due = ledger.version == version or version - self.queue_version >= _STALE_AFTER
        if is_due and set(model.classes) <= set(data.classes):
            self._picker = self._picker or RowPicker.of(model, data, np.arange(len(self._sample)))
            with ledger.lock:
                passed = np.flatnonzero(np.isin(rows, [r for r, a in ledger.answers.items() if a]))
            picks = self._picker.informative(
                model,
                data,
                query.take(rows),
                _QUEUE_ROWS,
                passed=passed.tolist(),
                shown=SUGGESTIONS,
            )
            self.queue, self.queue_version = [int(rows[pick.row]) for pick in picks], version

    def _working_rows(self, data: Dataset) -> np.ndarray:
        """Returns the sample, and then the other labelled rows. A graph needs all its rows."""
        size, old_size = min(self.embedded, MOST_ROWS), len(self._sample)
        still_open = int(np.sum(data.split[self._sample] == Split.UNLABELLED))
        is_whole = size == min(self.to_embed, MOST_ROWS)
        has_grown = size > old_size and (is_whole or size >= 2 * old_size)
        if has_grown or still_open < _LEAST_OPEN_SHARE * old_size:
            fresh = self._order[data.split[self._order] == Split.UNLABELLED][:size]
            if len(fresh) > still_open:
                self._sample, self._picker = fresh, None
        is_used = (data.split != Split.UNLABELLED) | (data.links is not None)
        is_used[data.partly_labelled()] = True
        return np.concatenate([self._sample, np.setdiff1d(np.flatnonzero(is_used), self._sample)])

    def _trusted(self, run: Run) -> Dataset:
        """Returns the data with the weight that the last training gave to a model's labels."""
        trained = self._trainer.trained
        if not (trained and (found := trained.metrics.get("machine_labels"))):
            return run.data
        sources = first_labels(run.data, run.answers).sources
        return weighted(run.data, np.flatnonzero(sources == Source.MACHINE), found["weight"])
