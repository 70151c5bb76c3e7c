"""Computing the server's answers in a new process, for a forked worker in which JAX cannot run."""

import contextlib
import multiprocessing
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from shorttext_jax.data.dataset import Query
from shorttext_jax.inference.classifier import Classifier
from shorttext_jax.inference.labeller import Choice
from shorttext_jax.runs.model_folder import put_together, taken_apart
from shorttext_jax.serving.answers import Answer, Answers
from shorttext_jax.serving.limits import Limits

_STOP = None  # the message that stops an explanation
_STOP_CHECK_SECONDS = 0.05


class _Process(NamedTuple):
    handle: subprocess.Popen[bytes]
    predictions: Connection
    explanations: Connection


class AnswersInNewProcess:
    """Stands in for `Answers`. The new process ends when this object or the worker does.

    The model is sent through a pipe, since its folder may hold another one by then.
    """

    def __init__(self, model: Classifier, choice: Choice, limits: Limits) -> None:
        self._model, self._settings = model, (choice, limits)
        self._processes: dict[int, _Process] = {}  # by the worker's process id
        self._starting = threading.Lock()

    def predictions(self, choice: Choice, queries: list[Query]) -> list[Answer]:
        pipe = self.started().predictions
        pipe.send((choice, queries))
        return _result(pipe)

    def explanation(self, query: Query, stopped: Callable[[], bool] = bool) -> Answer:
        pipe = self.started().explanations
        pipe.send((query,))
        while not pipe.poll(_STOP_CHECK_SECONDS):
            if stopped():
                pipe.send(_STOP)
                break
        return _result(pipe)

    def started(self) -> _Process:
        """Returns this worker's process, with its model compiled. One that has died is replaced."""
        with self._starting:
            process = self._processes.get(os.getpid())
            if process is None or process.handle.poll() is not None:
                process = _start_process()
                process.predictions.send((taken_apart(self._model), *self._settings))
                _result(process.predictions)
                self._processes[os.getpid()] = process
            return process


def _result(pipe: Connection) -> Any:
    if isinstance(result := pipe.recv(), Exception):
        raise result
    return result


def _start_process() -> _Process:
    (predictions, first), (explanations, second) = multiprocessing.Pipe(), multiprocessing.Pipe()
    with first, second:
        far_ends = first.fileno(), second.fileno()
        # A new session keeps Ctrl-C from ending it while the worker finishes its requests.
        handle = subprocess.Popen(
            [sys.executable, "-m", __name__, *map(str, far_ends)],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            pass_fds=far_ends,
            start_new_session=True,
        )
    return _Process(handle, predictions, explanations)


def _answer_calls(pipe: Connection, answer: Callable[..., Any]) -> None:
    with contextlib.suppress(EOFError, ConnectionError):  # the worker has closed the pipe
        while True:
            if (arguments := pipe.recv()) is _STOP:
                continue
            try:
                result = answer(*arguments)
            except Exception as error:
                result = error
            pipe.send(result)


def _main(predictions: Connection, explanations: Connection) -> None:
    (manifest, parts), choice, limits = predictions.recv()
    try:
        answers = Answers(put_together(manifest, parts, with_held_out=False), choice, limits)
    except Exception as error:
        predictions.send(error)
        return
    predictions.send(None)

    def explanation(query: Query) -> Answer:
        # While one is running, the only message that can arrive is the one to stop.
        return answers.explanation(query, explanations.poll)

    threading.Thread(target=_answer_calls, args=(explanations, explanation)).start()
    _answer_calls(predictions, answers.predictions)


if __name__ == "__main__":
    with contextlib.suppress(EOFError, ConnectionError):
        _main(*(Connection(int(number)) for number in sys.argv[1:]))
