"""Computing the server's answers from a model, in this process or in a separate one."""

import contextlib
import functools
import itertools
import multiprocessing.connection
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from shorttext_jax.data.dataset import Query
from shorttext_jax.inference.classifier import Classifier
from shorttext_jax.inference.explanation import explain
from shorttext_jax.inference.labeller import Choice, Labeller
from shorttext_jax.runs.model_folder import load_model, recorded_checksum
from shorttext_jax.serving.limits import Limits
from shorttext_jax.util.errors import InputError, collected_warnings

Answer = dict[str, Any]

_SHOWN_CLASSES = 5
_BYTES_PER_EDGE = 24  # at least
# A network is compiled for few texts and for many, at lengths that double.
_WARM_TEXTS, _WARM_WORDS = (1, 9), (1, 12, 24, 48, 96, 192, 384, 768)


class Answers:
    """Turns queries into the bodies of responses. It compiles the model before the first one."""

    def __init__(self, model: Classifier, choice: Choice, limits: Limits) -> None:
        self._model = model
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
        rows = iter(table.drop_columns({"id", "text"} & set(table.column_names)).to_pylist())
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

    def explanation(self, query: Query) -> Answer:
        """Returns the likeliest classes of the query's one text, and the reasons for its label."""
        model = self._model
        query = model.scorer.placed(query, quiet=True)
        found, ranking = explain(model, query), model.rank(query, _SHOWN_CLASSES)
        ranked = zip(ranking.classes[0, :_SHOWN_CLASSES], ranking.probabilities[0], strict=False)
        lists = {name: getattr(found, name) for name in ("words", "columns", "neighbours")}
        return {
            **{name: getattr(found, name) for name in ("label", "probability", "given", "context")},
            "classes": [{"label": model.classes[c], "probability": p} for c, p in ranked],
            **{name: [item._asdict() for item in items] for name, items in lists.items()},
        }


class AnswersInNewProcess:
    """Stands in for `Answers` in a forked worker, where the parent's JAX cannot run.

    The first call starts a new Python, which loads the model again. It ends when the worker does.
    """

    def __init__(self, folder: Path, choice: Choice, limits: Limits) -> None:
        self._arguments = folder.absolute(), recorded_checksum(folder), choice, limits
        self._pipes: dict[int, multiprocessing.connection.Connection] = {}  # by worker's process id

    def predictions(self, choice: Choice, queries: list[Query]) -> list[Answer]:
        return self._call("predictions", choice, queries)

    def explanation(self, query: Query) -> Answer:
        return self._call("explanation", query)

    def _call(self, method: str, *arguments: Any) -> Any:
        # The pipe is put back only if it works, so that a process that has died is replaced.
        pipe = self._pipes.pop(os.getpid(), None) or _start_process()
        pipe.send((self._arguments, method, arguments))
        result = pipe.recv()
        self._pipes[os.getpid()] = pipe
        if isinstance(result, Exception):
            raise result
        return result


def _start_process() -> multiprocessing.connection.Connection:
    pipe, far_end = multiprocessing.Pipe()
    with far_end:
        # A new session keeps Ctrl-C from ending it while the worker finishes its requests.
        subprocess.Popen(
            [sys.executable, "-m", __name__, str(far_end.fileno())],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            pass_fds=[far_end.fileno()],
            start_new_session=True,
        )
    return pipe


@functools.cache
def _loaded(folder: Path, checksum: str, choice: Choice, limits: Limits) -> Answers:
    if recorded_checksum(folder) != checksum:
        raise RuntimeError("The model has changed since the server started.")
    return Answers(load_model(folder), choice, limits)


def _answer_calls(pipe: multiprocessing.connection.Connection) -> None:
    with contextlib.suppress(EOFError, ConnectionError):  # the worker has ended
        while True:
            settings, method, arguments = pipe.recv()
            try:
                result = getattr(_loaded(*settings), method)(*arguments)
            except Exception as error:
                result = error
            pipe.send(result)


if __name__ == "__main__":
    _answer_calls(multiprocessing.connection.Connection(int(sys.argv[1])))
