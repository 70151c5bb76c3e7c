"""The GCN in PyG. Neither form has the output-graph regulariser, which ours computes as well."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.nn import GCNConv
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import spmm

from benchmarks.harness import Result
from benchmarks.speed.exchange import saved
from benchmarks.speed.race import Lap
from benchmarks.torch_device import DEVICE
from gcn_jax.config import GRGCNConfig
from shorttext_jax.data.dataset import Split

_CONFIG = GRGCNConfig()
_PATIENCE, _LEAST_GAIN = 10, 0.003  # Training stops when this many epochs gain less than this.


def as_its_users_write_it(folder: Path) -> Lap:
    adjacency, features, labels, split = _tensors(folder)
    first = GCNConv(features.shape[1], _CONFIG.hidden_size, cached=True)
    second = GCNConv(_CONFIG.hidden_size, int(labels.max()) + 1, cached=True)
    drop = nn.Dropout(_CONFIG.dropout)

    def logits(rows: Tensor) -> Tensor:
        return second(drop(first(drop(features), adjacency).relu()), adjacency)[rows]

    return _epoch(nn.ModuleList([first, second, drop]), logits, labels, split)


def with_our_algebra(folder: Path) -> Lap:
    adjacency, features, labels, split = _tensors(folder)
    adjacency = gcn_norm(adjacency)[0]
    smoothed = spmm(adjacency, features)
    first = nn.Linear(features.shape[1], _CONFIG.hidden_size)
    second = nn.Linear(_CONFIG.hidden_size, int(labels.max()) + 1)
    drop = nn.Dropout(_CONFIG.dropout)

    def logits(rows: Tensor) -> Tensor:
        return second(_Symmetric.apply(adjacency, drop(first(drop(smoothed)).relu()))[rows])

    return _epoch(nn.ModuleList([first, second, drop]), logits, labels, split)


class _Symmetric(torch.autograd.Function):
    """Multiplies by a symmetric adjacency, which PyTorch would transpose in each backward pass."""

    @staticmethod
    def forward(saved: Any, adjacency: Tensor, values: Tensor) -> Tensor:
        saved.adjacency = adjacency
        return spmm(adjacency, values)

    @staticmethod
    def backward(saved: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, spmm(saved.adjacency, gradient)


def until_converged(folder: Path) -> Result:
    """Trains the faster form, and records the validation accuracy and time after each epoch."""
    epoch: Any = with_our_algebra(folder)
    started, accuracies, seconds = time.perf_counter(), list[float](), []
    while (
        max(accuracies[-_PATIENCE:], default=1)
        > max(accuracies[:-_PATIENCE], default=-1) + _LEAST_GAIN
    ):
        accuracies.append(epoch()[1])
        seconds.append(time.perf_counter() - started)
        print(f"Epoch {len(seconds)}: {accuracies[-1]:.2%} after {seconds[-1]:.0f} s", flush=True)
    return {"seconds": seconds[-1], "accuracy": max(accuracies), "curve": [seconds, accuracies]}


def _tensors(folder: Path) -> tuple[Tensor, ...]:
    inputs = saved(folder)
    matrix = inputs["adjacency"]
    starts, columns = (torch.from_numpy(part).long() for part in (matrix.indptr, matrix.indices))
    weights = torch.from_numpy(matrix.data)
    adjacency = torch.sparse_csr_tensor(starts, columns, weights, matrix.shape)
    dense = (torch.tensor(inputs[name]) for name in ("features", "labels", "split"))
    return tuple(tensor.to(DEVICE) for tensor in (adjacency, *dense))


def _epoch(
    network: nn.Module, logits: Callable[[Tensor], Tensor], labels: Tensor, split: Tensor
) -> Lap:
    network.to(DEVICE)
    optimizer = torch.optim.Adam(network.parameters(), _CONFIG.learning_rate, fused=True)
    training, validation = (torch.where(split == p)[0] for p in (Split.TRAIN, Split.VALIDATION))

    def lap() -> object:
        network.train()
        optimizer.zero_grad()
        functional.cross_entropy(logits(training), labels[training]).backward()
        optimizer.step()
        network.eval()
        with torch.inference_mode():
            scores, truth = logits(validation), labels[validation]
            loss, right = functional.cross_entropy(scores, truth), scores.argmax(1) == truth
            return float(loss), float(right.float().mean())

    return lap
