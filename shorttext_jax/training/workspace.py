"""Where a model's `fit` keeps its stages, checkpoints and history."""

import contextlib
import dataclasses
import functools
import json
import logging
import time
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import filelock
import numpy as np
from tqdm import tqdm

from shorttext_jax.training import cluster
from shorttext_jax.training.checkpoints import Checkpoints, NoCheckpoints
from shorttext_jax.util.blocks import blocks
from shorttext_jax.util.digest import digest
from shorttext_jax.util.errors import warn
from shorttext_jax.util.files import write_text
from shorttext_jax.util.progress import LONG_SECONDS, progress_bar
from shorttext_jax.util.storage import DAMAGE, Parts, from_parts, read_parts, to_parts, write_parts

_log = logging.getLogger(__name__)

_POLL_SECONDS, _NOTABLE_SECONDS = 0.5, 2
_MOST_VECTORS_HANDED_ON = 100_000  # These take about 150 MB.

Result = TypeVar("Result")


@dataclasses.dataclass
class Workspace:
    """Keeps a fit's intermediate results. Without a folder, nothing is written or resumes."""

    folder: Path | None = None
    show_progress: bool = False
    checkpoint_seconds: float = 30.0
    on_history: Callable[[list[dict[str, Any]]], None] | None = None
    shared: Path | None = None  # where several runs keep the stages that they have in common
    encoder: Any = None  # the run's, if it has been fetched
    # Every vector that is known, by its encoder's digest and then by its text's exact key.
    vectors: dict[str, dict[int, np.ndarray]] = dataclasses.field(default_factory=dict)
    # Results that need no label, from this fit and from the one before it in the same process.
    results: dict[Hashable, Any] = dataclasses.field(default_factory=dict)
    earlier_results: dict[Hashable, Any] = dataclasses.field(default_factory=dict)
    _histories: dict[str, list[dict[str, Any]]] = dataclasses.field(default_factory=dict)

    @property
    def history(self) -> list[dict[str, Any]]:
        return [record for records in self._histories.values() for record in records]

    def successor(self, folder: Path | None = None, show_progress: bool = False) -> "Workspace":
        """Returns a workspace for another fit, which reuses this one's vectors and results."""
        is_small = sum(map(len, self.vectors.values())) <= _MOST_VECTORS_HANDED_ON
        vectors = self.vectors if is_small else {}
        return Workspace(folder, show_progress, vectors=vectors, earlier_results=self.results)

    def remembered(self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """Returns the result of `compute`, which runs unless this fit or the last one ran it."""
        if key not in self.results:
            known = self.earlier_results.pop(key, None)
            self.results[key] = compute() if known is None else known
        return self.results[key]

    def take_vectors(self, run: Path) -> None:
        """Reads the vectors in that run's stages, so that the encoder reads only new texts."""
        for path in sorted(run.glob("stages/*vectors_*.npz")):
            with contextlib.suppress(*DAMAGE, KeyError):
                parts = read_parts(path)
                vectors = zip(parts["keys"].tolist(), parts["vectors"], strict=True)
                self.vectors.setdefault(parts["encoder"][0], {}).update(vectors)

    def stage(self, name: str, compute: Callable[[], Parts], inputs: Sequence[Any] = ()) -> Parts:
        """Returns the result of `compute`, which runs only if the folder does not hold it.

        Given all the `inputs` that decide the result, other runs can share it.
        """
        if self.shared and inputs:
            shared = self.shared / f"{name}-{digest(*inputs)[:16]}.npz"
            with filelock.FileLock(shared.with_suffix(".lock")):
                return _kept(shared, name, compute)
        path = self.folder and self.folder / "stages" / f"{name}.npz"
        return _awaited(path) if path and not cluster.is_first() else _kept(path, name, compute)

    def fitted(
        self,
        name: str,
        kind: type[Result],
        fit: Callable[[], Result],
        inputs: Sequence[Any] = (),
        **given: Any,
    ) -> Result:
        """Runs a stage whose result is a dataclass."""
        return from_parts(kind, self.stage(name, lambda: to_parts(fit()), inputs), **given)

    def stages(
        self,
        name: str,
        rows: np.ndarray,
        size: int,
        compute: Callable[[np.ndarray], Parts],
        inputs: Sequence[Any] = (),
    ) -> list[Parts]:
        """Runs a stage for each `size` rows, which is then the most work that a kill loses."""
        chunks = list(blocks(rows, size))
        return [
            self.stage(
                f"{name}_{number}_of_{len(chunks)}",
                functools.partial(compute, chunk),
                inputs and (*inputs, chunk),
            )
            for number, chunk in enumerate(chunks, 1)
        ]

    def checkpoints(self, stage: str) -> contextlib.closing[NoCheckpoints]:
        if self.folder is None:
            return contextlib.closing(NoCheckpoints())
        folder = self.folder / "checkpoints" / stage
        return contextlib.closing(Checkpoints(folder, self.checkpoint_seconds))

    def record(self, stage: str, history: list[dict[str, Any]]) -> None:
        """Replaces a stage's history, so that an epoch redone after a kill is listed once."""
        self._histories[stage] = history
        if self.folder and history and cluster.is_first():
            lines = "".join(json.dumps(record) + "\n" for record in self.history)
            write_text(self.folder / "history.jsonl", lines)
        if self.on_history:
            self.on_history(self.history)

    def progress_bar(self, stage: str, done: int, steps: int) -> tqdm:
        return progress_bar(stage, steps, "step", initial=done, disable=not self.show_progress)

    def progress(self, work: str, steps: Sequence[Result]) -> Iterable[Result]:
        """Yields the steps, and shows a bar once they have taken a while."""
        hidden = not self.show_progress
        return progress_bar(
            work, len(steps), "block", iterable=steps, delay=LONG_SECONDS, disable=hidden
        )


def _kept(path: Path | None, name: str, compute: Callable[[], Parts]) -> Parts:
    if path and path.exists():
        try:
            return read_parts(path)
        except DAMAGE:
            warn(f"{path} is damaged. Computing it again.")
    started, parts = time.monotonic(), compute()
    if (seconds := time.monotonic() - started) >= _NOTABLE_SECONDS:
        _log.info("Computed %s in %.0f s", name.replace("_", " "), seconds)
    if path:
        write_parts(parts, path)
    return parts


def _awaited(path: Path) -> Parts:
    """Waits for the first process to compute a stage. If that one dies, JAX ends this one."""
    while True:
        try:
            return read_parts(path)
        except DAMAGE:
            time.sleep(_POLL_SECONDS)
