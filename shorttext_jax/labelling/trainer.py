"""Runs `train` on the page's folder, in a process of its own, as the labels change."""

import contextlib
import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from shorttext_jax.inference.classifier import Classifier
from shorttext_jax.labelling.ledger import Ledger
from shorttext_jax.labelling.project import Project
from shorttext_jax.labelling.worker import Worker
from shorttext_jax.runs.model_folder import load_model
from shorttext_jax.runs.rounds import Round, read_rounds
from shorttext_jax.util.errors import InputError

_QUIET_SECONDS, _MOST_UNTRAINED = (
    8.0,
    25,
)  # Training starts after a pause, or after so many changes.
_NICENESS = 5


class Trained(NamedTuple):
    """Holds what the run's folder had after `train`."""

    model: Classifier
    metrics: dict[str, Any]
    rounds: list[Round]

    @classmethod
    def read(cls, folder: Path) -> "Trained | None":
        if not (folder / "metrics.json").is_file():
            return None
        metrics = json.loads((folder / "metrics.json").read_bytes())
        return cls(load_model(folder), metrics, read_rounds(folder))


class Trainer:
    """The folder's model is thus the very one that the same flags give on the command line."""

    def __init__(self, project: Project, ledger: Ledger, is_stale: bool) -> None:
        self._project, self._ledger, self._flags = project, ledger, dict(project.flags)
        self.on_trained: Callable[[], None] = lambda: None
        self.trained = None if self._flags.get("overwrite") else Trained.read(project.folder)
        self.version = -1 if is_stale or not self.trained else ledger.version
        self._hurry, self._has_stopped = threading.Event(), False
        self._process: subprocess.Popen[str] | None = None
        self._started_at = self.version  # The version that the latest process reads.
        self._starting = threading.Lock()  # No process may start after `stop` has looked for one.
        self.worker = Worker(self._train)

    @property
    def is_current(self) -> bool:
        return self.version == self._ledger.version

    def follow(self) -> None:
        """Trains soon, since the labels have changed."""
        if self._ledger.version - self.version >= _MOST_UNTRAINED:
            self._hurry.set()
        self.worker.wake()

    def hurry(self) -> None:
        """Trains at once. A training that lacks the latest labels is not waited for."""
        with self._starting:
            if self._process and self._started_at != self._ledger.version:
                self._process.kill()
                self._process = None
            self._hurry.set()
        self.worker.wake()

    def stop(self) -> None:
        with self._starting:
            self._has_stopped = True
        self._hurry.set()
        if self._process:
            self._process.kill()
        self.worker.stop()

    def _train(self) -> None:
        while not self.is_current:
            before = self._ledger.version
            if self._hurry.wait(_QUIET_SECONDS) or self._ledger.version == before:
                break
        self._hurry.clear()
        version = self._ledger.version
        flags = [f"--{name}={value}" for name, value in self._flags.items()]
        with self._starting:
            if self.is_current or len(self._ledger.index.classes) < 2 or self._has_stopped:
                return
            process = self._process = _start(flags)
            self._started_at = version
        messages = process.communicate()[0].strip().splitlines() or ["it was stopped"]
        if process is not self._process:
            return
        if process.returncode:
            raise InputError(f"Training failed: {messages[-1].removeprefix('error: ')}")
        self._flags.pop("overwrite", None)
        self.trained, self.version = Trained.read(self._project.folder), version
        self.on_trained()


def _start(flags: list[str]) -> "subprocess.Popen[str]":
    paths = [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH", "")]
    settings = {
        "PYTHONPATH": os.pathsep.join(filter(None, paths)),
        "PYTHONIOENCODING": "utf-8",
        "OPENBLAS_NUM_THREADS": "1",  # More would only spin on the cores that the page needs.
    }
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", "shorttext_jax", "train", *flags],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        env=os.environ | settings,
    )
    with contextlib.suppress(AttributeError, OSError):  # Windows has no such priorities.
        os.setpriority(os.PRIO_PROCESS, process.pid, _NICENESS)
    return process
