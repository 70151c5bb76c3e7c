"""PACS in PyTorch, with its default losses. The padded LSTM reads the padding, which is faster."""

import functools
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import rnn

from benchmarks.speed.exchange import saved
from benchmarks.speed.race import Lap
from benchmarks.torch_device import DEVICE, wait_for_device


class AttentiveBiLSTM(nn.Module):
    def __init__(self, width: int, hidden: int, packs: bool) -> None:
        super().__init__()
        self.packs = packs
        self.lstm = nn.LSTM(width, hidden, batch_first=True, bidirectional=True)
        self.merge = nn.Linear(2 * hidden, hidden)
        self.attention = nn.Linear(hidden, 3 * hidden, bias=False)

    def forward(self, inputs: Tensor, mask: Tensor, start: Any) -> tuple[Tensor, Tensor, Any]:
        lengths = mask.sum(1)
        if self.packs:
            packed = rnn.pack_padded_sequence(inputs, lengths.cpu(), True, enforce_sorted=False)
            outputs, state = self.lstm(packed, start)
            outputs = rnn.pad_packed_sequence(outputs, batch_first=True)[0]
        else:
            outputs, state = self.lstm(inputs, start)
        query, key, value = self.attention(self.merge(outputs).relu())[:, None].chunk(3, -1)
        visible = mask[:, None, None]
        steps = functional.scaled_dot_product_attention(query, key, value, visible)[:, 0]
        steps = steps * mask[..., None]
        return steps, steps.sum(1) / lengths[:, None], state


class PACS(nn.Module):
    def __init__(self, shapes: dict[str, Any], dropout: float, packs: bool) -> None:
        super().__init__()
        words, width = shapes["embedding/embedding"]
        hidden, context_words = shapes["context_projection/kernel"]
        dense, classes = shapes["head/output/kernel"]
        self.embedding, self.drop = nn.Embedding(words, width), nn.Dropout(dropout)
        self.encoder = AttentiveBiLSTM(width, hidden, packs)
        self.decoder = AttentiveBiLSTM(hidden, hidden, packs)
        self.projection = nn.Linear(hidden, context_words)
        self.head = nn.Sequential(
            nn.Linear(2 * hidden, dense), nn.ReLU(), nn.Linear(dense, classes)
        )

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        mask = tokens >= 0
        mask[:, 0] = True  # PyTorch cannot pack an empty text.
        longest = int(mask.sum(1).max())
        tokens, mask = tokens[:, :longest].clamp(min=0), mask[:, :longest]
        steps, text, state = self.encoder(self.drop(self.embedding(tokens)), mask, None)
        _, context, _ = self.decoder(steps, mask, state)
        return self.head(self.drop(torch.cat([text, context], 1))), self.projection(context)


def loss(network: PACS, batch: dict[str, Tensor], settings: dict[str, Any]) -> Tensor:
    logits, generated = network(batch["tokens"])
    true, other = (
        _shares(generated, found) for found in (batch["context"], batch["other_class"][:, 0])
    )
    has_true, has_other = true.any(1), other.any(1)
    smoothing, logs = settings["context_smoothing"], generated.log_softmax(1)
    target = (1 - smoothing) * true + smoothing / true.shape[1]
    divergence = (logs.exp() * (logs - target.log())).sum(1)
    contrast = functional.softplus((generated * (other - true)).sum(1))
    return (
        functional.cross_entropy(logits, batch["labels"][:, 0])
        + settings["context_weight"] * divergence[has_true].mean()
        + settings["contrastive_weight"] * contrast[has_true & has_other].mean()
    )


def _shares(like: Tensor, context: Tensor) -> Tensor:
    present = context >= 0
    shares = present / present.sum(1, keepdim=True).clamp(min=1)
    return torch.zeros_like(like).scatter_add_(1, context.clamp(min=0), shares)


def _updates(folder: Path, packs: bool) -> Lap:
    inputs = saved(folder / "peer")
    settings = inputs["settings"]
    network = PACS(inputs["shapes"], settings["dropout"], packs).to(DEVICE)
    optimizer = torch.optim.Adam(network.parameters(), settings["learning_rate"], fused=True)
    batches = [
        {name: torch.tensor(values).long() for name, values in batch.items()}
        for batch in inputs["batches"]
    ]

    def lap() -> None:
        for batch in batches:
            optimizer.zero_grad()
            moved = {name: values.to(DEVICE) for name, values in batch.items()}
            loss(network, moved, settings).backward()
            optimizer.step()
        wait_for_device()

    return lap


padded = functools.partial(_updates, packs=False)
packed = functools.partial(_updates, packs=True)
