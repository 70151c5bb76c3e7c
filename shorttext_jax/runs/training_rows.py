"""The rows that a text model learnt from, which its run keeps for `--init_from`."""

import dataclasses
import logging
from pathlib import Path

import numpy as np
from scipy import sparse

from shorttext_jax.data.dataset import Dataset, Split
from shorttext_jax.data.load import load_dataset
from shorttext_jax.data.options import DataOptions
from shorttext_jax.inference.classifier import Classifier
from shorttext_jax.runs import run_files
from shorttext_jax.runs.model_folder import read_beside
from shorttext_jax.runs.record import Record, fingerprints
from shorttext_jax.training.scorer import GraphScorer
from shorttext_jax.util.errors import InputError, warn
from shorttext_jax.util.storage import Parts, from_parts, to_parts, ungroup

_log = logging.getLogger(__name__)

_AS_JSON = "texts classes unseen_classes multi_label ids contexts columns descriptions"
_AS_JSON += " names synonyms nodes"
_AS_TUPLES = "paths", "partial_labels"


def rows_as_parts(data: Dataset) -> Parts:
    """Returns what is stored of `data`. Contexts that training may not read are left out."""
    data = dataclasses.replace(data, contexts=data.for_training(learn_held_out=True).contexts)
    names = *_AS_JSON.split(), *_AS_TUPLES, "named_parts", "place_columns"
    arrays = {"labels": data.labels, "split": data.split, "weights": data.weights}
    arrays["sources"] = data.sources
    return to_parts(arrays) | {"cells": [{name: getattr(data, name) for name in names}]}


def without_rows(data: Dataset) -> Dataset:
    """Returns what a graph model's run keeps of `data`: the model holds the rows, but not this."""
    labels, split = data.labels[:0, : len(data.classes)], data.split[:0]
    listed = Dataset([], labels, data.classes, [], split, data.multi_label)
    return dataclasses.replace(listed, descriptions=data.descriptions, synonyms=data.synonyms)


def graph_rows(model: Classifier, graph: GraphScorer, folder: Path) -> Dataset:
    """Returns a graph model's rows, with the descriptions and synonyms that its run keeps."""
    rows = graph.training_rows(model.classes, model.multi_label)
    if (parts := read_beside(folder, run_files.TRAINING_ROWS)) is None:
        return rows
    (cells,) = parts["cells"]
    return dataclasses.replace(rows, descriptions=cells["descriptions"], synonyms=cells["synonyms"])


def training_rows(folder: Path, options: DataOptions) -> Dataset | None:
    """Returns the rows of the model in `folder`, from its run or else from its training file."""
    if (parts := read_beside(folder, run_files.TRAINING_ROWS)) is None:
        return _read_again(run_files.run_of(folder), options)
    (cells,) = parts["cells"]
    for name in _AS_TUPLES:
        cells[name] = cells[name] and list(map(tuple, cells[name]))
    cells["named_parts"] = tuple(map(Split, cells["named_parts"]))
    cells["place_columns"] = tuple(cells["place_columns"])
    cells["nodes"] = {code: tuple(path) for code, path in cells.get("nodes", {}).items()}
    labels = from_parts(sparse.csr_array, ungroup("labels", parts))
    cells |= {name: parts.get(name) for name in ("weights", "sources")}
    return Dataset(labels=labels, split=parts["split"], **cells)


def rows_of_run(model: Classifier, folder: Path) -> Dataset | None:
    """Returns the rows that any kind of model learnt from, or None if they cannot be found."""
    if model.graph:
        return graph_rows(model, model.graph, folder)
    teacher = run_files.recorded_flags(run_files.run_of(folder)).get("teacher")
    # A student's run keeps no rows, but its labelled ones are its teacher's.
    source = Path(teacher) if teacher and Path(teacher).is_dir() else folder
    return training_rows(source, model.options)


def learnt_texts(model: Classifier, folder: Path) -> list[str]:
    """Returns the labelled texts that the model learnt, or none if they cannot be found."""
    if not (rows := rows_of_run(model, folder)):
        return []
    query = rows.query(rows.rows(Split.TRAIN, Split.VALIDATION, Split.TEST))
    return query.take(np.flatnonzero(model.trained_on(query))).texts


def with_trained_rows(model: Classifier, folder: Path) -> Classifier:
    """Returns the model, able to recognise the rows that it learnt. The first format was not."""
    if model.trained is not None:
        return model
    if (rows := _read_again(run_files.run_of(folder), model.options)) is None:
        warn(
            f"{folder} was saved before models recorded their rows, and its training file has "
            "changed or gone. Any of those rows among these will flatter the scores."
        )
        return model
    return dataclasses.replace(model, trained=np.unique(rows.text_keys(Split.TRAIN)))


def _read_again(run: Path, options: DataOptions) -> Dataset | None:
    """Returns the `--data` of a run that kept no rows, if it is still all that the run learnt."""
    record, source = Record.open(run), run_files.recorded_flags(run).get("data")
    if not (record and source) or record.settings.get("init_from") or record.keeps_rows:
        return None
    try:
        data, _ = load_dataset(source, record.options_as_begun(options))
    except InputError:
        return None
    found = fingerprints(data)
    if any(found.get(name) != recorded for name, recorded in record.data.items()):
        return None
    _log.info("Read the earlier model's rows from %s, which has not changed", source)
    return data
