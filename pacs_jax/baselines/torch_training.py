"""Fine-tunes XLNet in a PyTorch loop, with the same optimiser as the BERT baselines."""

import dataclasses
import time
from typing import Any

import jax
import numpy as np

from pacs_jax.baselines.bert import HEAD_SPEED, LONGEST_GRADIENT, WEIGHT_DECAY, schedule
from shorttext_jax.data.dataset import Dataset, Split
from shorttext_jax.text.vocabulary import Ragged
from shorttext_jax.training.labels import Targets, validator
from shorttext_jax.training.loop import Progress
from shorttext_jax.training.task import Term
from shorttext_jax.training.workspace import Workspace
from shorttext_jax.util.blocks import blocks
from shorttext_jax.util.storage import Parts

_STAGE = "network"
_MOMENTS = ("exp_avg", "exp_avg_sq")


class Trainer:
    """Trains an XLNet scorer. It saves after each epoch, so a resume repeats an unfinished one."""

    def __init__(self, scorer: Any, data: Dataset) -> None:
        import torch

        self._scorer, self._data, self._rows = scorer, data, data.rows(Split.TRAIN)
        self._config, self._model = scorer.config, scorer.model
        self._weights = Targets(data, scorer.config.class_weight).weights
        self._texts = scorer.tokenize(data.texts)
        self._pairs = scorer.tokenize(data.texts, data.contexts)
        groups = [
            {"params": self._model[part].parameters(), "speed": speed}
            for part, speed in (("encoder", 1), ("head", HEAD_SPEED))
        ]
        self._optimizer = torch.optim.AdamW(groups, weight_decay=WEIGHT_DECAY)
        for weight in self._model.parameters():
            moments = {name: torch.zeros_like(weight) for name in _MOMENTS}
            self._optimizer.state[weight] = {"step": torch.tensor(0.0), **moments}

    def train(self, workspace: Workspace) -> None:
        config, data, progress, best = (
            self._config,
            self._data,
            Progress(),
            get_weights(self._model),
        )
        validate = validator(data, lambda _, rows: self._scorer.scores(data.query(rows)))
        with workspace.checkpoints(_STAGE) as checkpoints:
            if restored := checkpoints.restore({"state": self._state(), "best": best}):
                jax.tree.map(np.copyto, self._state(), restored[0]["state"])
                best, progress = restored[0]["best"], Progress(**restored[1])
            progress.require_within(config.epochs)
            workspace.record(_STAGE, progress.history)
            while progress.epoch < config.epochs and progress.stale_epochs < config.patience:
                self._epoch(progress, workspace)
                progress.count_epoch(_STAGE, {"class": 1}, validate({}) if validate else None, 1)
                if progress.best_epoch == progress.epoch:
                    best = get_weights(self._model)
                arrays = {"state": self._state(), "best": best}
                checkpoints.save(progress.step, arrays, dataclasses.asdict(progress))
                workspace.record(_STAGE, progress.history)
        set_weights(self._model, best)

    def _epoch(self, progress: Progress, workspace: Workspace) -> None:
        import torch

        config, rng = self._config, np.random.default_rng([self._config.seed, progress.epoch])
        torch.manual_seed(int(rng.integers(2**31)))
        batches = list(blocks(rng.permutation(self._rows), config.batch_size))
        rate, started = schedule(config.learning_rate, len(batches)), time.monotonic()
        self._model.train()
        with workspace.progress_bar(f"epoch {progress.epoch + 1}", 0, len(batches)) as bar:
            for rows in batches:
                for part in self._optimizer.param_groups:
                    part["lr"] = part["speed"] * float(rate(progress.step))
                with_context = rng.random() < getattr(config, "context_share", 0)
                loss = self._loss(self._pairs if with_context else self._texts, rows)
                self._optimizer.zero_grad()
                (loss / len(rows)).backward()
                torch.nn.utils.clip_grad_norm_(self._model.parameters(), LONGEST_GRADIENT)
                self._optimizer.step()
                progress.count_step({"class": Term(loss.item(), len(rows))})  # type: ignore[arg-type]
                bar.update()
        self._model.eval()
        progress.seconds = time.monotonic() - started

    def _loss(self, tokens: Ragged, rows: np.ndarray) -> Any:
        import torch
        from torch.nn import functional

        logits = self._model["head"](self._scorer.summary(tokens, rows))
        truth = torch.tensor(self._data.labels[rows].toarray(), dtype=torch.float32)
        if self._data.multi_label:
            losses = (functional.softplus(logits) - truth * logits).sum(dim=1)
        else:
            losses = functional.cross_entropy(logits, truth, reduction="none")
        return losses @ torch.tensor(self._weights[rows])

    def _state(self) -> dict[str, Parts]:
        """Returns the weights and Adam's state as views, so that writing to them restores both."""
        return {
            name: {
                key: value.detach().numpy()
                for key, value in {"weight": weight, **self._optimizer.state[weight]}.items()
            }
            for name, weight in self._model.named_parameters()
        }


def get_weights(module: Any) -> Parts:
    return {name: value.numpy().copy() for name, value in module.state_dict().items()}


def set_weights(module: Any, weights: Parts) -> None:
    import torch

    module.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
