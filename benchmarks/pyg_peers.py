"""PyG's GCN, GraphSAGE, and Correct and Smooth, on the dense features that GR-GCN+ reads."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch_geometric import nn
from torch_geometric.utils import to_torch_csr_tensor

from benchmarks.harness import Result
from benchmarks.peers import Rows

_HIDDEN, _EPOCHS, _PATIENCE, _LEARNING_RATE = 256, 300, 20, 0.01
_DROPOUTS = (0.2, 0.5)


def pyg_results(
    rows: Rows, adjacency: sparse.csr_array, vectors: np.ndarray, margins: list[np.ndarray]
) -> Result:
    entries = adjacency.tocoo()
    edges = torch.tensor(np.stack([entries.row, entries.col]), dtype=torch.long)
    weights = torch.tensor(entries.data, dtype=torch.float32)
    graph = to_torch_csr_tensor(edges, weights, size=adjacency.shape)
    spread = np.maximum(vectors.std(axis=0), 1e-4)  # a few of MiniLM's dimensions are constant
    features = torch.tensor((vectors - vectors.mean(axis=0)) / spread)

    def trained(kind: Any, **settings: Any) -> Iterator[np.ndarray]:
        for dropout in _DROPOUTS:
            torch.manual_seed(0)
            shape = features.shape[1], _HIDDEN, 2, len(rows.classes)
            yield _train(kind(*shape, dropout=dropout, **settings), features, graph, rows)

    return {
        "gcn": rows.best(trained(nn.GCN, cached=True)),
        "graphsage": rows.best(trained(nn.GraphSAGE)),
        "correct_and_smooth": rows.best(_corrected(rows, graph, margins)),
    }


def _train(model: Any, features: torch.Tensor, graph: torch.Tensor, rows: Rows) -> np.ndarray:
    labels = torch.tensor(rows.labels[rows.train])
    optimizer = torch.optim.Adam(model.parameters(), _LEARNING_RATE)
    best, best_accuracy, best_epoch = np.zeros(0), -1.0, 0
    for epoch in range(_EPOCHS):
        model.train()
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(features, graph)[rows.train], labels).backward()
        optimizer.step()
        if epoch % 2:
            continue
        with torch.no_grad():
            scores = model.eval()(features, graph).numpy()
        accuracy = np.mean(scores[rows.validation].argmax(1) == rows.labels[rows.validation])
        if accuracy > best_accuracy:
            best, best_accuracy, best_epoch = scores, accuracy, epoch
        elif epoch - best_epoch >= _PATIENCE:
            break
    return best


def _corrected(rows: Rows, graph: torch.Tensor, margins: list[np.ndarray]) -> Iterator[np.ndarray]:
    """The base classifier is the peer's SVM, which is stronger than an MLP on the vectors."""
    labels, known = torch.tensor(rows.labels[rows.train]), torch.tensor(rows.train)
    for scores, scale, alpha in itertools.product(margins, (0.0, 1.0), (0.3, 0.5, 0.7, 0.85)):
        beliefs = torch.softmax(5 * torch.tensor(scores, dtype=torch.float32), dim=1)
        steps = nn.CorrectAndSmooth(10, 0.5, 10, alpha, autoscale=False, scale=scale)
        corrected = steps.correct(beliefs, labels, known, graph) if scale else beliefs
        yield steps.smooth(corrected, labels, known, graph).numpy()
