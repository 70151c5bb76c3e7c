"""Every row of the file with its label, its probability, and who gave the label."""

import dataclasses

import numpy as np
import pyarrow as pa

from shorttext_jax.data.label_sources import first_labels
from shorttext_jax.data.source_column import BY_MODEL, SOURCE, SOURCE_CELLS, Source
from shorttext_jax.inference.classifier import Classifier
from shorttext_jax.labelling.ledger import Ledger
from shorttext_jax.labelling.project import Project
from shorttext_jax.runs.input_rows import label_cells
from shorttext_jax.training.workspace import Workspace

_SUREST = 0.9999  # Only a label that a person gave has the probability 1.


def labelled_rows(
    project: Project, ledger: Ledger, model: Classifier | None, workspace: Workspace
) -> pa.Table:
    """A person's label has the probability 1. The `model` labels the other rows."""
    with ledger.lock:
        ledger.reload()
        labels = [None if given is None else list(given) for given in ledger.labels]
        sources = _sources(project, ledger)
        by_machine, names = ledger.by_machine, ledger.index.aliases.names
    chances = [None if given is None else [1.0] * len(given) for given in labels]
    texts = project.inputs.merged.texts
    is_open = [given is None or row in by_machine for row, given in enumerate(labels)]
    if model and len(rows := np.flatnonzero(is_open)):
        model = dataclasses.replace(model, scorer=model.scorer.cached_in(workspace))
        query = model.scorer.placed(project.inputs.query(project.links), quiet=True)
        ranking = model.rank(query.take(rows))
        found = zip(
            rows, ranking.classes, ranking.probabilities, model.chosen(ranking), strict=True
        )
        for row, classes, probabilities, chosen in found:
            guess = [model.classes[label] for label in classes[chosen]]
            if texts[row].strip() or model.graph:
                # A language model's label stands where the classifier has come to agree with it.
                sources[row] = sources[row] if sorted(guess) == labels[row] else BY_MODEL
                labels[row], chances[row] = (
                    guess,
                    probabilities[chosen].round(4).clip(max=_SUREST).tolist(),
                )
    several = ledger.multi_label
    added = {"label": label_cells(labels, several)}
    if names:
        named = [given and [names.get(label, label) for label in given] for given in labels]
        added["name"] = label_cells(named, several)
    added["probability"] = pa.array(
        chances if several else [found and found[0] for found in chances],
        pa.list_(pa.float64()) if several else pa.float64(),
    )
    return project.inputs.followed_by(added | {SOURCE.name: pa.array(sources, pa.string())})


def _sources(project: Project, ledger: Ledger) -> list[str | None]:
    """Returns each row's cell of `label_source`."""
    count, merged = len(ledger.labels), project.inputs.merged
    found = np.where([bool(ledger.labelling(row)) for row in range(count)], Source.CHOSEN, 0)
    if len(ledger.index.classes) > 1:
        run = project.planned_run()
        first = first_labels(run.data, run.answers)
        found = np.where(first.revised, Source.CHOSEN, first.sources)[:count]
    cells = [SOURCE_CELLS[Source(source)] for source in found]
    if stated := ledger.current.table.strings(SOURCE.role):
        for row in ledger.by_machine:
            cells[row] = stated[merged.first_line[row]]
    return [
        None if given is None else cell for given, cell in zip(ledger.labels, cells, strict=True)
    ]
