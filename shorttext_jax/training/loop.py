"""The one training loop: epochs, early stopping, checkpoints and the progress bar."""

import dataclasses
import math
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from shorttext_jax.evaluation.metrics import Metrics, headline
from shorttext_jax.training import cluster
from shorttext_jax.training.lazy_adam import stepper_for
from shorttext_jax.training.task import Params, Task, Term
from shorttext_jax.training.workspace import Workspace
from shorttext_jax.util.errors import InputError

# Order and sampling come from the seed and a counter alone, so a resume needs no generator's state.
_EPOCH_STREAM, _STEP_STREAM = 0, 1


@dataclasses.dataclass
class Progress:
    """Holds everything that a checkpoint saves apart from the arrays."""

    step: int = 0
    batch: int = 0  # within the epoch under way, as are `totals` and `seconds`
    totals: dict[str, list[float]] = dataclasses.field(default_factory=dict)
    seconds: float = 0.0
    best_epoch: int = 0
    best_merit: list[float] | None = None
    lowest_loss: float | None = None
    stale_epochs: int = 0
    history: list[dict[str, Any]] = dataclasses.field(default_factory=list)

    @property
    def epoch(self) -> int:
        return len(self.history)

    def require_within(self, epochs: int) -> None:
        if (begun := self.epoch + (self.batch > 0)) > epochs:
            raise InputError(
                f"--epochs is {epochs}, but this run has reached epoch {begun}. "
                "Ask for at least that many, or start again with --overwrite."
            )

    def count_step(self, terms: dict[str, Term]) -> None:
        self.step += 1
        self.batch += 1
        for name, term in terms.items():
            if not math.isfinite(term.total):
                raise InputError(
                    f"Training diverged at step {self.step}: the {name} loss is not finite. "
                    "Lower --learning_rate."
                )
            total, rows = self.totals.get(name, (0.0, 0.0))
            self.totals[name] = [total + float(term.total), rows + float(term.rows)]

    def count_epoch(
        self, stage: str, weights: Mapping[str, float], validation: Metrics | None, devices: int
    ) -> None:
        losses = {name: total / max(rows, 1) for name, (total, rows) in self.totals.items()}
        record = {
            "stage": stage,
            "epoch": self.epoch + 1,
            "loss": sum(weights[name] * loss for name, loss in losses.items()),
            **{f"{name}_loss": loss for name, loss in losses.items()},
            **{f"validation_{name}": value for name, value in (validation or {}).items()},
            "seconds": round(self.seconds, 3),
            "devices": devices,
        }
        self.history.append(record)
        self.batch, self.totals, self.seconds = 0, {}, 0.0
        if validation is None:
            self.best_epoch = self.epoch
            return
        # A falling loss also resets the patience, since on few rows accuracy moves in coarse steps.
        self.stale_epochs += 1
        merit = [headline(validation), -validation["loss"]]
        if self.best_merit is None or merit > self.best_merit:
            self.best_epoch, self.best_merit, self.stale_epochs = self.epoch, merit, 0
        if self.lowest_loss is None or validation["loss"] < self.lowest_loss:
            self.lowest_loss, self.stale_epochs = validation["loss"], 0


def train(task: Task, workspace: Workspace) -> Params:
    """Runs or resumes `task`, and returns the parameters of its best epoch."""
    state = {"params": task.params, "optimizer": task.optimizer.init(task.params)}
    best, progress = task.params, Progress()
    with workspace.checkpoints("_".join(filter(None, (task.name, task.start)))) as checkpoints:
        if restored := checkpoints.restore({"state": state, "best": best}):
            arrays, saved_progress = restored
            state, best, progress = arrays["state"], arrays["best"], Progress(**saved_progress)
        progress.require_within(task.epochs)
        workspace.record(task.name, progress.history)
        stepper = stepper_for(task, state)

        def unfinished() -> bool:
            return progress.epoch < task.epochs and progress.stale_epochs < task.patience

        def save() -> None:
            arrays = {"state": stepper.state(), "best": best}
            checkpoints.save(progress.step, arrays, dataclasses.asdict(progress))

        steps = task.epochs * len(_plan(task, 0))
        with workspace.progress_bar(task.name, progress.step, steps) as bar:
            while unfinished():
                plan = _plan(task, progress.epoch)
                started = time.monotonic() - progress.seconds
                for rows in plan[progress.batch :]:
                    rng = np.random.default_rng([task.seed, _STEP_STREAM, progress.step])
                    progress.count_step(stepper.step(rows, task.gather(rows, rng), progress.step))
                    progress.seconds = time.monotonic() - started
                    bar.update()
                    # The last batch is saved with its epoch: Orbax keeps one checkpoint a step.
                    if progress.batch < len(plan) and stepper.can_save and checkpoints.overdue():
                        save()
                params = stepper.params()
                validation = task.validate(params) if task.validate else None
                # Machines round differently, and all must stop at the same epoch.
                validation = cluster.from_first(validation)
                progress.seconds = time.monotonic() - started
                progress.count_epoch(task.name, task.weights, validation, stepper.devices)
                if progress.best_epoch == progress.epoch:
                    best = params
                if not unfinished() or checkpoints.overdue() or checkpoints.affordable():
                    save()
                workspace.record(task.name, progress.history)
                bar.set_postfix_str(_status(progress), refresh=False)
            if progress.epoch < task.epochs:
                bar.set_postfix_str(f"{_status(progress)}, stopped early", refresh=False)
            bar.total = bar.n
    return best


def _plan(task: Task, epoch: int) -> list[np.ndarray]:
    return task.plan(np.random.default_rng([task.seed, _EPOCH_STREAM, epoch]))


def _status(progress: Progress) -> str:
    status = f"epoch {progress.epoch}, loss {progress.history[-1]['loss']:.3f}"
    if progress.best_merit is None:
        return status
    return f"{status}, best validation {progress.best_merit[0]:.1%}"
