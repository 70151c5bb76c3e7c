"""Explains why a model gave a text its label, by changing the input and predicting again."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from jaxtyping import Float
from scipy import special

from shorttext_jax.data.dataset import Cells, LinkTables, Query
from shorttext_jax.inference.classifier import Classifier
from shorttext_jax.text.tokens import word_pieces
from shorttext_jax.util.blocks import blocks

_MAX_WORDS, _MAX_CHARACTERS = 64, 2000
_CONTEXT_WORDS, _NEIGHBOURS_TRIED, _SHOWN = 10, 32, 8
_CHARACTERS_PER_STEP = 4000  # An explanation can be stopped between two steps.

LogOdds = Callable[[Query], list[float]]
"""Gives, for each row, the log-odds of the label that is being explained."""


class Stopped(Exception):
    """The explanation is no longer wanted."""


class Word(NamedTuple):
    word: str
    effect: float  # how far the label's log-odds fall without this word


class Cell(NamedTuple):
    column: str
    value: str
    effect: float  # how far the label's log-odds fall if this cell is empty


class Neighbour(NamedTuple):
    id: str
    text: str
    effect: float  # how far the label's log-odds rise with an edge to this row alone


@dataclasses.dataclass(frozen=True)
class Explanation:
    """Holds a text's label, and the words, columns and neighbours behind it, strongest first."""

    text: str
    label: object
    probability: float
    words: list[Word]
    context: list[str]  # the words of the context that a PACS model generated
    neighbours: list[Neighbour]
    given: bool = True  # False if the text has none of the classes, and `label` is only the nearest
    columns: list[Cell] = dataclasses.field(default_factory=list)
    partial: bool = False  # True if the text is so long that `words` covers only its start
    name: str | None = None  # of the class, if the classes have codes and names

    def __str__(self) -> str:
        nearest = "" if self.given else "None of the classes. The nearest is "
        label = self.label if self.name in (None, str(self.label)) else f"{self.label} {self.name}"
        lines = [f"{self.text}\n{nearest}{label} ({self.probability:.1%})"]
        if self.words:
            lines += ["\nWords, by their effect on the label's log-odds:"]
            lines += [f"  {effect:+6.2f}  {word}" for word, effect in self.words[:_SHOWN]]
        if self.partial:
            lines += ["The text is long, so only its first words were tried."]
        if self.columns:
            lines += ["\nColumns, by their effect on the label's log-odds:"]
            lines += [f"  {effect:+6.2f}  {name}: {value}" for name, value, effect in self.columns]
        if self.context:
            lines += [f"\nGenerated context: {', '.join(self.context)}"]
        if self.neighbours:
            lines += ["\nNeighbours, by their effect on the label's log-odds:"]
            lines += [f"  {effect:+6.2f}  {name}  {text}" for name, text, effect in self.neighbours]
        return "\n".join(lines)


def explain(model: Classifier, query: Query, stopped: Callable[[], bool] = bool) -> Explanation:
    """Explains the label of the single row in `query`.

    It asks `stopped` between calls of the model, and raises `Stopped` once that is true.
    """
    (text,) = query.texts
    # Its links are usually those of a whole batch, and so name other new rows too.
    query = model.scorer.placed(query, quiet=True)
    ranking = model.rank(query)
    label = int(ranking.classes[0, 0])

    def log_odds(copies: Query) -> list[float]:
        found = []
        size = max(_CHARACTERS_PER_STEP // (len(copies.texts[0]) + 1), 1)
        for rows in blocks(np.arange(len(copies.texts)), size):
            if stopped():
                raise Stopped
            found += _log_odds(model, copies.take(rows), label).tolist()
        return found

    pieces = word_pieces(text[:_MAX_CHARACTERS], model.scorer.known_words().index)
    words = list({piece.casefold(): piece for piece in pieces[1::2]}.values())
    return Explanation(
        text,
        model.classes[label],
        float(ranking.probabilities[0, 0]),
        _words(pieces, words[:_MAX_WORDS], query.columns, log_odds),
        model.scorer.generated_context(text, _CONTEXT_WORDS),
        _neighbours(model, query, log_odds),
        bool(model.chosen(ranking).any()),
        _cells(query, log_odds),
        len(words) > _MAX_WORDS or len(text) > _MAX_CHARACTERS,
        model.names[label] if model.names else None,
    )


def _cells(query: Query, log_odds: LogOdds) -> list[Cell]:
    """Measures the effect of each feature column by emptying its cell."""
    if not (filled := [name for name, (value,) in query.columns.items() if value]):
        return []
    copies = query.take(np.zeros(1 + len(filled), int))
    for row, name in enumerate(filled, 1):
        copies.columns[name][row] = ""
    whole, *rest = log_odds(copies)
    pairs = zip(filled, rest, strict=True)
    found = (Cell(name, query.columns[name][0], whole - odds) for name, odds in pairs)
    return sorted(found, key=lambda cell: -cell.effect)


def _words(pieces: list[str], words: list[str], columns: Cells, log_odds: LogOdds) -> list[Word]:
    """Measures the effect of each word by leaving it out. The row's edges are ignored."""
    without = [
        " ".join("".join(" " if p.casefold() == word.casefold() else p for p in pieces).split())
        for word in words
    ]
    copies = {name: cells * (1 + len(without)) for name, cells in columns.items()}
    whole, *rest = log_odds(Query(["".join(pieces), *without], columns=copies))
    found = (Word(word, whole - odds) for word, odds in zip(words, rest, strict=True))
    return sorted(found, key=lambda word: -word.effect)


def _neighbours(model: Classifier, query: Query, log_odds: LogOdds) -> list[Neighbour]:
    """Measures the effect of each neighbour by joining it, alone, to a copy of the text."""
    known = model.graph.neighbours(query, _NEIGHBOURS_TRIED) if model.graph else Query([])
    if not known.ids:
        return []
    # No file can hold these ids, so they cannot clash with a real row's.
    copies = [f"\0{number}" for number in range(len(known.ids))]
    weights = np.ones(len(copies), np.float32)
    links = LinkTables(pa.table({"source": copies, "target": known.ids, "weight": weights}))
    texts = query.texts * (1 + len(copies))
    columns = {name: cells * len(texts) for name, cells in query.columns.items()}
    joined = model.scorer.placed(Query(texts, ["", *copies], links, columns).followed_by(known))
    alone, *rest = log_odds(joined.take(np.arange(len(texts))))
    found = map(Neighbour, known.ids, known.texts, (odds - alone for odds in rest))
    return sorted(found, key=lambda neighbour: -neighbour.effect)[:_SHOWN]


def _log_odds(model: Classifier, query: Query, label: int) -> Float[np.ndarray, " rows"]:
    logits = np.concatenate(list(model.logits(query)))
    if model.multi_label:
        return logits[:, label]
    return logits[:, label] - special.logsumexp(np.delete(logits, label, axis=1), axis=1)
