"""A student as a folder in Hugging Face's layout, which `onnxruntime` and `tokenizers` run."""

import contextlib
import dataclasses
import json
import os
import shlex
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tokenizers
from jaxtyping import Float

from shorttext_jax.data.dataset import Query
from shorttext_jax.data.load import load_labelled
from shorttext_jax.data.options import DataOptions
from shorttext_jax.evaluation.ranking import Ranking
from shorttext_jax.inference.classifier import Classifier
from shorttext_jax.runs import run_files
from shorttext_jax.runs.model_folder import load_model
from shorttext_jax.serving.folders import replacing_folder
from shorttext_jax.serving.onnx_older_student import without_rare_words
from shorttext_jax.serving.onnx_student import student_model
from shorttext_jax.student.affix_student import AffixStudent
from shorttext_jax.student.scorer import StudentScorer
from shorttext_jax.student.tokenizer_file import normalizers, replace_step
from shorttext_jax.util.blocks import blocks
from shorttext_jax.util.characters import plain_letter_rules
from shorttext_jax.util.cores import usable_cores
from shorttext_jax.util.errors import InputError, warn
from shorttext_jax.util.files import writing
from shorttext_jax.util.onnx_graph import start_session

TOLERANCE = 1e-4

_FILES = "model.onnx", "tokenizer.json", "tokenizer_config.json", "config.json"
_MODEL_TYPE = "shorttext-jax-student"
_MAX_BYTES = 2**31 - 2**20  # of a protocol buffer
_CHECKED_ROWS, _SCORED_ROWS, _MADE_UP_ROWS, _BATCH_ROWS = 500, 5000, 100, 32
_ODD_TEXTS = [
    "",
    " ",
    "?!",
    "qzxv",
    "Ünïcode’s ＴＥＸＴ… 😀 文字\n1,5 €",
    "ｓｏ！ 𝐬𝐨\u00adft",
    "word " * 600,
]
_LEAST_AGREEMENT = 0.95

Labels = list[list[str] | None]


def export(
    folder: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    int8: bool = False,
    data: str | os.PathLike[str] | None = None,
    **reading: Any,
) -> dict[str, float]:
    """Writes the student in `folder` to `output`, if it gives `predict`'s probabilities.

    It is tried on the labelled rows of `data`, or else on its run's held-out rows. The result has
    the largest `difference` on the `checked` texts. With `int8`, it also has the share of `rows`
    that keep their labels as `agreement`, their largest `int8_difference` and, given labels,
    `accuracy` and `int8_accuracy`.
    """
    folder = Path(folder).expanduser()
    model = load_model(folder)
    if not isinstance(student := model.scorer, StudentScorer):
        raise InputError(_distil_first(folder, model))
    options = dataclasses.replace(model.options, multi_label=model.multi_label, **reading)
    texts, labels = _labelled(model, str(data), options) if data else _held_out(model, folder)
    student = without_rare_words(model, student, folder, str(data or ""), options)
    model = dataclasses.replace(model, scorer=student)
    checked = [*texts[:_CHECKED_ROWS], *_made_up(student), *_ODD_TEXTS]
    with replacing_folder(str(output), folder, _own_files) as scratch, writing(Path(output)):
        _write(model, student, scratch, int8=False)
        difference = abs(run_export(scratch, checked) - model.probabilities(Query(checked))).max()
        if not difference <= TOLERANCE:
            raise InputError(
                f"The export's probabilities differ from predict's by {difference:.2g}, which is "
                f"over {TOLERANCE:g}. Nothing was written."
            )
        report = {"checked": len(checked), "difference": float(difference)}
        if int8:
            _write(model, student, scratch, int8=True)
            report |= _kept_in_8_bits(model, scratch, texts or _made_up(student), labels)
        return report | {"megabytes": sum(p.stat().st_size for p in scratch.iterdir()) / 1e6}


def run_export(folder: Path, texts: list[str]) -> Float[np.ndarray, "texts classes"]:
    """From the files alone, as its users run it."""
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    session, found = start_session(str(folder / "model.onnx"), usable_cores()), []
    order = np.argsort(list(map(len, texts)), kind="stable")
    for rows in blocks(order, _BATCH_ROWS):
        batch = tokenizer.encode_batch([texts[row] for row in rows])
        inputs = {
            "input_ids": np.array([encoding.ids for encoding in batch], np.int64),
            "attention_mask": np.array([encoding.attention_mask for encoding in batch], np.int64),
        }
        found += session.run(None, inputs)
    return np.concatenate(found)[np.argsort(order)]


def _write(model: Classifier, student: StudentScorer, folder: Path, *, int8: bool) -> None:
    weights = student.encoder.arrays().values() if student.encoder else ()
    if student.table.nbytes + sum(array.nbytes for array in weights) > _MAX_BYTES:
        raise InputError("An ONNX file holds at most 2 GB. Distil with a smaller --encoder.")
    tokenizer = json.loads(student.tokenizer.library.to_str())
    if student.encoder:  # `predict` applies these rules before its tokenizer sees a text
        steps = [replace_step(*rule) for rule in plain_letter_rules()]
        tokenizer["normalizer"] = normalizers(*steps, tokenizer["normalizer"])
    padding = student.tokenizer.library.id_to_token(0)  # the graph goes by the mask alone
    tokenizer["padding"] = {
        "strategy": "BatchLongest",
        "direction": "Right",
        "pad_to_multiple_of": None,
        "pad_id": 0,
        "pad_type_id": 0,
        "pad_token": padding,
    }
    for_transformers = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "pad_token": padding,
        "model_max_length": tokenizer["truncation"]["max_length"],
        "model_input_names": ["input_ids", "attention_mask"],
    }
    config = {
        "model_type": _MODEL_TYPE,
        "problem_type": f"{'multi' if model.multi_label else 'single'}_label_classification",
        "id2label": dict(enumerate(model.classes)),
        "label2id": {name: number for number, name in enumerate(model.classes)},
        **({"threshold": model.threshold} if model.multi_label else {}),
    }
    (folder / _FILES[0]).write_bytes(student_model(model, student, int8=int8).SerializeToString())
    for name, content in zip(_FILES[1:], (tokenizer, for_transformers, config), strict=True):
        text = json.dumps(content, ensure_ascii=False, indent=None if content is tokenizer else 2)
        (folder / name).write_text(text + "\n", encoding="utf-8")


def _kept_in_8_bits(
    model: Classifier, folder: Path, texts: list[str], labels: Labels
) -> dict[str, float]:
    def given(chances: np.ndarray) -> list[set[str]]:
        order = np.argsort(-chances, axis=1, kind="stable")
        chosen = model.chosen(Ranking(order, np.take_along_axis(chances, order, axis=1)))
        return [
            {model.classes[c] for c in ranked[kept]}
            for ranked, kept in zip(order, chosen, strict=True)
        ]

    def same(one: list[set[str]], other: list[set[str]]) -> float:
        return float(np.mean([a == b for a, b in zip(one, other, strict=True)]))

    before, after = model.probabilities(Query(texts)), run_export(folder, texts)
    exact, rounded, moved = given(before), given(after), float(abs(before - after).max())
    report = {"rows": len(texts), "agreement": same(exact, rounded), "int8_difference": moved}
    if not labels:
        return report
    if report["agreement"] < _LEAST_AGREEMENT:
        warn("In 8 bits, this student changes many labels. Consider exporting without --int8.")
    truth = [set(row or ()) for row in labels]
    report["trained_rows"] = int(model.trained_on(Query(texts)).sum())
    return report | {"accuracy": same(exact, truth), "int8_accuracy": same(rounded, truth)}


def _labelled(model: Classifier, data: str, options: DataOptions) -> tuple[list[str], Labels]:
    query, labels, warnings = load_labelled(data, options, model.classes)
    warn(*warnings)
    rows = _sample([row for row, given in enumerate(labels) if given is not None])
    return [query.texts[row] for row in rows], [labels[row] for row in rows]


def _held_out(model: Classifier, folder: Path) -> tuple[list[str], Labels]:
    with (
        contextlib.suppress(OSError, KeyError, pa.ArrowInvalid),
        (run_files.run_of(folder) / "predictions.parquet").open("rb") as file,
    ):
        table = pq.read_table(file)
        table = table.take(np.array(_sample(list(range(len(table)))), int))
        labels = [cell if model.multi_label else [cell] for cell in table["true_label"].to_pylist()]
        return table["text"].to_pylist(), labels
    return [], []


def _sample(rows: list[int]) -> list[int]:
    return np.random.default_rng(0).permutation(rows)[:_SCORED_ROWS].tolist()


def _made_up(student: StudentScorer) -> list[str]:
    words, rng = student.known_words().words[:5000] or [""], np.random.default_rng(0)
    drawn = (rng.integers(len(words), size=rng.integers(1, 12)) for _ in range(_MADE_UP_ROWS))
    return [" ".join(words[word] for word in row) for row in drawn]


def _distil_first(folder: Path, model: Classifier) -> str:
    run = run_files.run_of(folder)
    student = run.resolve().with_name(f"{run.resolve().name}-small")
    data = run_files.recorded_flags(run).get("data", "FILE")
    command = [
        "shorttext",
        "distill",
        f"--teacher={folder}",
        f"--data={data}",
        f"--workdir={student}",
    ]
    kind = (
        "a student of an earlier release"
        if isinstance(model.scorer, AffixStudent)
        else f"a {model.config.name} model"
    )
    keep = "--encoder=teacher, to keep its transformer and more of its accuracy. Then export"
    advice = f"Add {keep}" if model.scorer.pretrained() else "Then export"
    return (
        f"{folder} holds {kind}, and export takes a student. Make one:\n\n"
        f"  {shlex.join(command)}\n\n{advice} that folder."
    )


def _own_files(folder: Path) -> set[str]:
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        if json.loads((folder / "config.json").read_bytes())["model_type"] == _MODEL_TYPE:
            return set(_FILES)
    return set()
