"""Computing the server's answers from a model."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from shorttext_jax.data.dataset import Query
from shorttext_jax.inference.classifier import Classifier
from shorttext_jax.inference.explanation import explain
from shorttext_jax.inference.labeller import Choice, Labeller
from shorttext_jax.serving.limits import Limits
from shorttext_jax.serving.remarks import remarks
from shorttext_jax.util.errors import InputError, collected_warnings

Answer = dict[str, Any]

_SHOWN_CLASSES = 5
_BYTES_PER_EDGE = 24  # at least
# A network is compiled for few texts and for many, at lengths that double.
_WARM_TEXTS, _WARM_WORDS = (1, 9), (1, 12, 24, 48, 96, 192, 384, 768)


class Answers:
    """Turns queries into the bodies of responses. It compiles the model before the first one.

    One thread may ask for predictions while another asks for an explanation.
    """

    def __init__(self, model: Classifier, choice: Choice, limits: Limits) -> None:
        self._model, self._default_choice = model, choice
        self._labeller = functools.lru_cache(64)(functools.partial(Labeller.of, model))
        word = next(filter(str.isalpha, model.scorer.known_words().words), "a")
        for texts, words in itertools.product(_WARM_TEXTS, _WARM_WORDS):
            self._labeller(choice).table(Query([" ".join([word] * words)] * texts))
        if model.graph:
            model.graph.warm_up(limits.max_texts, limits.max_bytes // _BYTES_PER_EDGE)
        self.explanation(Query([f"{word} qzxv"]))

    def predictions(self, choice: Choice, queries: list[Query]) -> list[Answer]:
        """Labels the rows of several requests in one call, and returns an answer for each."""
        try:
            labeller = self._labeller(choice)
        except InputError as error:
            field = "back_off" if choice.back_off else "target_precision"
            raise InputError(f"{field}: " * (field not in str(error)) + str(error)) from None
        with collected_warnings() as warnings:
            table, _ = labeller.table(functools.reduce(Query.followed_by, queries))
        if warnings and len(queries) > 1:
            # A warning may quote a request, so only that request's sender may see it.
            return [self.predictions(choice, [query])[0] for query in queries]
        rows = iter(_rows(table))
        return [
            {
                "predictions": [
                    ({"id": name} if query.ids else {}) | next(rows)
                    for name in query.ids or query.texts
                ],
                **({"warnings": warnings} if warnings else {}),
            }
            for query in queries
        ]

    def explanation(self, query: Query, stopped: Callable[[], bool] = bool) -> Answer:
        """Returns the likeliest classes of the query's one text, and the reasons for its label."""
        model, labeller = self._model, self._labeller(self._default_choice)
        query = model.scorer.placed(query, quiet=True)
        found, ranking = explain(model, query, stopped), model.rank(query, _SHOWN_CLASSES)
        # Every label of a text is shown, even if it has more than a few.
        shown = max(_SHOWN_CLASSES, model.chosen(ranking, labeller.least).sum())
        ranked = zip(ranking.classes[0, :shown], ranking.probabilities[0].tolist(), strict=False)
        classes = [self._named(place) | {"probability": chance} for place, chance in ranked]
        lists = {name: getattr(found, name) for name in ("words", "columns", "neighbours")}
        return {
            **self._named(model.classes.index(str(found.label))),
            **{name: getattr(found, name) for name in ("probability", "given", "context")},
            "understood": bool(model.scorer.readable(Query(query.texts))[0]),
            "prediction": _rows(labeller.table(query)[0])[0],
            "threshold": model.threshold if labeller.least is None else labeller.least,
            "classes": classes,
            **{name: [item._asdict() for item in items] for name, items in lists.items()},
            "warnings": remarks(model, query, found),
        }

    def _named(self, place: int) -> dict[str, Any]:
        """Returns a class's `label` and, if it has one, its `name`."""
        names = self._model.names
        name = {"name": names[place]} if names and names[place] else {}
        return {"label": self._model.classes[place], **name}


def _rows(table: pa.Table) -> list[dict[str, Any]]:
    return table.drop_columns({"id", "text"} & set(table.column_names)).to_pylist()
