"""Looking inside a study's trained PACS: the paper's Fig. 4, Table 5 and Fig. 5."""

from pathlib import Path
from typing import cast

import numpy as np
import pyarrow.parquet as pq
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from pacs_jax.config import PACSConfig
from pacs_jax.scorer import PACSScorer
from shorttext_jax.runs.model_folder import load_model
from shorttext_jax.runs.study.plots import panels
from shorttext_jax.runs.study.summary import Summary
from shorttext_jax.runs.study.tables import TextTable
from shorttext_jax.training.config import ModelConfig
from shorttext_jax.util.errors import InputError
from shorttext_jax.util.files import write_text

_EXAMPLES, _WORDS_SHOWN, _TEXTS_MEASURED = 4, 4, 256


def require_inspectable(config: ModelConfig) -> None:
    if not (
        isinstance(config, PACSConfig)
        and config.encoder == "none"
        and config.has_decoder
        and config.ablation != "no_short_text"
    ):
        raise InputError(
            "The plots head_weights, context_words and attention need the first row to be "
            "--model=pacs with --encoder=none, and with both its decoder and its short text."
        )


def head_weights(summary: Summary, figures: list[str], folder: Path) -> None:
    """Plots how strongly each unit of e and of d reaches each class, through the hidden layer."""
    scorer = _pacs(summary)
    hidden, output = (np.abs(scorer.params[f"head/{name}/kernel"]) for name in ("hidden", "output"))
    reach, width = hidden @ output, scorer.config.hidden_size
    with panels(folder / "head_weights", 1, height=4.5) as (axes,):
        axes.imshow(reach / reach.max(axis=0), cmap="Blues", aspect="auto", vmin=0)
        axes.axhline(width - 0.5, color="black")
        axes.set_yticks([width / 2, 1.5 * width], ["short text, e", "context, d"], rotation=90)
        axes.set(xlabel="class", title="|W₁| |W₂|")
    share = f"{reach[width:].sum() / reach.sum():.1%}"
    table = TextTable(["the head's weights", ""], [["share on the generated context", share]])
    write_text(folder / "head_weights.md", table.markdown())


def context_words(summary: Summary, figures: list[str], folder: Path) -> None:
    """Lists test rows on which the study's first two models differ, with the generated words."""
    if len(summary.rows) < 2:
        raise InputError("--plots=context_words compares two cases: with context, then without.")
    scorer, pairs = _pacs(summary), zip(_tested(summary, 0), _tested(summary, 1), strict=True)
    gained, lost = list[list[str]](), list[list[str]]()
    for ours, theirs in pairs:
        if (right := ours["label"] == ours["true_label"]) != (
            theirs["label"] == ours["true_label"]
        ):
            labels = ours["true_label"], theirs["label"], ours["label"]
            (gained if right else lost).append([ours["text"], *map(str, labels)])
    counts = [
        [f"only {row}", str(len(found))]
        for row, found in zip(summary.rows, (gained, lost), strict=False)
    ]
    examples = [
        [text, ", ".join(scorer.generated_context(text, _WORDS_SHOWN)), *labels]
        for text, *labels in gained[:_EXAMPLES] + lost[:_EXAMPLES]
    ]
    header = ["text", "generated words", "true label", summary.rows[1], summary.rows[0]]
    tables = TextTable(["right in", "test rows"], counts), TextTable(header, examples)
    write_text(folder / "context_words.md", "\n".join(table.markdown() for table in tables))


def attention(summary: Summary, figures: list[str], folder: Path) -> None:
    """Plots the encoder's and decoder's attention on test texts, and measures stop words' share."""
    scorer = _pacs(summary)
    texts = [row["text"] for row in _tested(summary, 0)[:_TEXTS_MEASURED]]
    if not (read := [(words, weights) for words, weights in scorer.attention(texts) if words]):
        raise InputError("--plots=attention needs test texts with known words.")
    stacks = ("encoder", "decoder")
    shown = [
        (words, name, weights[n]) for words, weights in read[:2] for n, name in enumerate(stacks)
    ]
    with panels(folder / "attention", len(shown), across=2, height=4) as found:
        for axes, (words, name, weights) in zip(found, shown, strict=True):
            axes.imshow(weights, cmap="Blues", vmin=0)
            axes.set_xticks(range(len(words)), words, rotation=90)
            axes.set_yticks(range(len(words)), words)
            axes.set(title=name, xlabel="attended to")
    # A word that gets an even share of its text's attention gets 1.
    received = np.hstack([weights.sum(axis=1) for _, weights in read])
    stop = np.array([word in ENGLISH_STOP_WORDS for words, _ in read for word in words])
    rows = [
        [kind, *(f"{value:.2f}" for value in received[:, chosen].mean(axis=1))]
        for kind, chosen in {"English stop words": stop, "other words": ~stop}.items()
        if chosen.any()
    ]
    table = TextTable(["attention received; 1 is an even share", *stacks], rows)
    write_text(folder / "attention.md", table.markdown())


def _folder(summary: Summary, row: int) -> Path:
    """Returns the folder of the first run in that row and the first column of the study's table."""
    trial = summary.cells[summary.rows[row], summary.columns[0]].planned[0]
    if trial.folder is None:
        raise InputError(f"The plot needs the run of {trial.place}, which has not finished.")
    return trial.folder


def _tested(summary: Summary, row: int) -> list[dict[str, str]]:
    path = _folder(summary, row) / "predictions.parquet"
    return pq.read_table(path, filters=[("split", "=", "test")]).to_pylist()


def _pacs(summary: Summary) -> PACSScorer:
    model = load_model(_folder(summary, 0))
    require_inspectable(model.config)
    return cast(PACSScorer, model.scorer)
