"""Taking the rare words out of a student of format 3, so that its export does not show them.

Such a student stores every word that it saw, but not how many rows had each. Its training file
is read again to count them.
"""

import contextlib
import dataclasses
from pathlib import Path

from shorttext_jax.data.dataset import Query
from shorttext_jax.data.load import read_training_files
from shorttext_jax.data.options import DataOptions
from shorttext_jax.encoders.subwords import Subwords
from shorttext_jax.inference.classifier import Classifier
from shorttext_jax.runs import run_files
from shorttext_jax.runs.model_folder import load_model
from shorttext_jax.student.pieces import fit_pieces
from shorttext_jax.student.scorer import StudentScorer
from shorttext_jax.text.rare_words import LEAST_ROWS
from shorttext_jax.util.errors import InputError, warn


def without_rare_words(
    model: Classifier, student: StudentScorer, folder: Path, data: str, options: DataOptions
) -> StudentScorer:
    """Returns the student without rare words. `data` stands in for a training file that moved."""
    if student.encoder or student.features.originals is not None:
        return student
    flags = run_files.recorded_flags(run_files.run_of(folder))
    rows = _training_rows(model, flags.get("data", ""), model.options)
    if not (rows := rows or _training_rows(model, data, options)):
        raise InputError(
            f"{folder} holds a student of an earlier release, which stores every word that it "
            "saw. To leave out the rare ones, export needs the file that it was trained on. Name "
            "that file with --data, or distil the student again."
        )
    rows += LEAST_ROWS * model.classes
    allowed = set(fit_pieces(rows, rows, _teachers_vocabulary(flags.get("teacher", ""))).texts)
    if not (rare := set(student.features.pieces) - allowed):
        return student
    warn(
        f"The export leaves out {len(rare):,} rare words and parts of words that this student "
        "stores, so it differs from predict on texts that have them. Distil it again to make the "
        "two agree."
    )
    # No text is cut into these stand-ins, and the other pieces keep their numbers.
    pieces = [
        f"<unused{number}>" if piece in rare else piece
        for number, piece in enumerate(student.features.pieces)
    ]
    features = dataclasses.replace(student.features, pieces=pieces)
    return dataclasses.replace(student, features=features)


def _training_rows(model: Classifier, source: str, options: DataOptions) -> list[str]:
    """Returns each row's text and context, or nothing unless the model was trained on this file."""
    try:
        table, _ = read_training_files(source, options, needs_labels=False)
    except InputError:
        return []
    texts = table.strings("text") or []
    if model.trained is not None and 2 * model.trained_on(Query(texts)).sum() < len(model.trained):
        return []
    contexts = table.strings("context") or [""] * len(texts)
    return [f"{text} {context}" for text, context in zip(texts, contexts, strict=True)]


def _teachers_vocabulary(teacher: str) -> Subwords | None:
    """Returns the vocabulary of the teacher's encoder, if the teacher is still there."""
    with contextlib.suppress(InputError):
        if teacher and (encoder := load_model(Path(teacher)).scorer.pretrained()):
            return encoder.subwords()
    return None
