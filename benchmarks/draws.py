"""Stacks fitted on random draws of a data set, with the evidence that their weights came from."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import pandas as pd
from scipy import special

from benchmarks.datasets import edges_file, part_rows
from benchmarks.harness import Bench
from shorttext_jax.data.dataset import Dataset, Query
from shorttext_jax.data.links import read_links
from shorttext_jax.data.memory import table_of_columns
from shorttext_jax.data.options import DataOptions
from shorttext_jax.encoders.bert_encoder import BertEncoder
from shorttext_jax.encoders.choice import ENGLISH
from shorttext_jax.experts import weighing
from shorttext_jax.experts.expert import Evidence, Fold, Scores
from shorttext_jax.experts.fitting import fit_stack
from shorttext_jax.experts.stack import Stack
from shorttext_jax.models import MODELS, automatic_model
from shorttext_jax.runs.building import InMemory, build_run
from shorttext_jax.training.workspace import Workspace

_SCORED_ROWS = 1500


class Case(NamedTuple):
    """Says what to draw from a data set's training and validation rows."""

    data: str
    labels: int  # With none, the classes are listed by name.
    unlabelled: int = 0
    classes: int = 0  # Keeps only this many of the commonest classes, with equal numbers of labels.
    encoder: str = ENGLISH
    graph: bool = False


@dataclasses.dataclass(frozen=True)
class Draw:
    """A fitted stack before its weights were chosen, and its evidence for rows that it lacks."""

    stack: Stack
    fold: Fold
    data: Dataset
    out_of_fold: weighing.OutOfFold
    evidence: Evidence
    truth: np.ndarray  # Each scored row's class, or -1 if the draw has none of that class.

    def logits(self, without: str = "") -> Scores:
        """Returns what the stack would give with `--without_experts=without`."""
        kept = [s for s in self.stack.blend.kinds if without not in (s, s.partition("/")[0])]
        weights = self.stack.blend.weights[np.isin(self.stack.blend.kinds, kept)]
        prior = dataclasses.replace(self.stack, blend=type(self.stack.blend)(kept, weights))
        return self.out_of_fold.fit(prior, self.data).logits(self.evidence)

    def expert_logits(self, name: str) -> Scores:
        """Returns one expert's signals, added up with their starting weights."""
        others = tuple(f"{other}/" for other in self.stack.experts if other != name)
        return self.stack.blend.logits(self.evidence, without=others)

    def accuracy(self, logits: Scores) -> float:
        return float(np.mean(logits.argmax(axis=1) == self.truth))

    def log_loss(self, logits: Scores) -> float:
        (known,) = np.nonzero(self.truth >= 0)
        return -float(special.log_softmax(logits, axis=1)[known, self.truth[known]].mean())


def fitted_draw(bench: Bench, case: Case, seed: int) -> Draw:
    """Draws the labelled rows by `seed`. The unlabelled and the scored rows are always the same."""
    rows = pd.concat(part_rows(bench, case.data, part) for part in ("train", "validation"))
    if case.classes:
        rows = rows[rows.label.isin(rows.label.value_counts().index[: case.classes])]
    rows = rows.sample(frac=1, random_state=0)
    scored, rows = (
        rows[: min(_SCORED_ROWS, len(rows) // 3)],
        rows[min(_SCORED_ROWS, len(rows) // 3) :],
    )
    pool, rows = rows[: case.unlabelled], rows[case.unlabelled :]
    if case.classes:
        labelled = rows.groupby("label").sample(case.labels // case.classes, random_state=seed)
    else:
        labelled = rows.sample(case.labels, random_state=seed)
    given = pd.concat([labelled, pool])

    labels: Any = [[label] for label in labelled.label] + [None] * len(pool)
    contexts = list(given.context.fillna("")) if "context" in given else None
    table = table_of_columns(list(given.text), labels, ids=list(given.id), contexts=contexts)
    links = read_links(edges_file(bench, case.data), None, DataOptions()) if case.graph else None
    config = MODELS[automatic_model(case.graph)].config()(encoder=case.encoder)
    listed = None if case.labels else sorted(set(rows.label))
    data = build_run(config, InMemory(table, links, listed), DataOptions()).data
    query, draws = Query(list(scored.text), list(scored.id), links), []
    truth = np.array([data.classes.index(c) if c in data.classes else -1 for c in scored.label])

    def weigh(stack: Stack, fold: Fold, data: Dataset, held: weighing.OutOfFold) -> Any:
        blocks = list(stack.evidence(stack.placed(query, quiet=True)))
        evidence = {signal: np.vstack([block[signal] for block in blocks]) for signal in blocks[0]}
        draws.append(Draw(stack, fold, data, held, evidence, truth))
        return weighing.weigh(stack, fold, data, held)

    fit_stack(config, data.for_training(learn_held_out=True), _workspace(case.encoder), weigh=weigh)
    return draws[0]


@functools.cache
def _workspace(encoder: str) -> Workspace:
    """Returns one workspace for all draws, so that the encoder reads each text once."""
    config = MODELS["pacs_plus"].config()(encoder=encoder)
    return Workspace(encoder=None if encoder == "none" else Stack.fetch(config))


@contextlib.contextmanager
def embedding_once() -> Iterator[None]:
    """Makes a frozen encoder read each text once, for runs that share most of their texts."""
    known: dict[str, np.ndarray] = {}
    embed = BertEncoder.embed

    def remembered(encoder: BertEncoder, texts: list[str]) -> np.ndarray:
        new = [text for text in dict.fromkeys(texts) if text not in known]
        known.update(zip(new, embed(encoder, new), strict=True))
        return np.array([known[text] for text in texts]).reshape(len(texts), encoder.width)

    with mock.patch.object(BertEncoder, "embed", remembered):
        yield
