"""Remarks on the parts of a row that the model could not use, for `/explain`."""

from collections.abc import Iterator

from shorttext_jax.data.columns import shown
from shorttext_jax.data.dataset import Query
from shorttext_jax.experts.columns import Columns
from shorttext_jax.experts.rows import Rows
from shorttext_jax.experts.stack import Stack
from shorttext_jax.inference.classifier import Classifier
from shorttext_jax.inference.explanation import Explanation
from shorttext_jax.text.tokens import tokenize

_SHORT_TOKENS = 100  # By default, a network reads this many, and an encoder somewhat more.


def remarks(model: Classifier, query: Query, found: Explanation) -> list[str]:
    """Returns sentences about the text, the id and the cells of the query's one row."""
    return [*_on_text(found), *_on_id(model, query), *_on_cells(model, query)]


def _on_text(found: Explanation) -> Iterator[str]:
    if found.partial or len(tokenize(found.text)) > _SHORT_TOKENS:
        tried = " Only its first words were tried as reasons." if found.partial else ""
        yield f"The text is long. The model is for short texts, and may not read its end.{tried}"


def _on_id(model: Classifier, query: Query) -> Iterator[str]:
    if not (query.ids and (name := query.ids[0])):
        return
    if model.graph is None:
        yield "This model uses no graph, so the id changes nothing."
    elif not model.graph.connected(query)[0]:
        # No row has this text, so it changes the graph exactly if the graph has the id.
        if model.graph.changes_graph(Query(["\0"], [name])):
            yield f"Row {shown(name)} has no neighbours, so the answer goes by its text."
        else:
            yield f"The graph has no row with the id {shown(name)}, so the answer goes by the text."


def _on_cells(model: Classifier, query: Query) -> Iterator[str]:
    stack = model.scorer
    if not (
        isinstance(stack, Stack) and isinstance(expert := stack.experts.get(Columns.name), Columns)
    ):
        return
    evidence = expert.score(Rows(query, stack.features))
    for name, column in zip(expert.names, expert.models.values(), strict=True):
        (cell,) = query.cells(name)
        if not cell.strip() or any(evidence[f"{name}/{kind}"].any() for kind in ("value", "parts")):
            continue
        # In a column of numbers, only a number has parts: the ranges that it lies in.
        if len(column.reader.quantiles) and not column.reader.features([cell])["parts"][0]:
            yield f"{name}: {shown(cell)} is not a number, so it is ignored."
        else:
            yield f"{name}: the model has never seen {shown(cell)}, so it is ignored."
