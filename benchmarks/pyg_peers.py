"""PyG's GCN, GraphSAGE, and Correct and Smooth, on the dense features that GR-GCN+ reads."""

from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch_geometric import nn
from torch_geometric.utils import to_torch_csr_tensor

from benchmarks.harness import Result
from benchmarks.peers import COSTS, PeerData, svm_margins

_HIDDEN, _EPOCHS, _PATIENCE, _LEARNING_RATE = 256, 300, 20, 0.01
_DROPOUTS = (0.2, 0.5)


def pyg_results(rows: PeerData, adjacency: sparse.csr_array, vectors: np.ndarray) -> Result:
    entries = adjacency.tocoo()
    edges = torch.tensor(np.stack([entries.row, entries.col]), dtype=torch.long)
    weights = torch.tensor(entries.data, dtype=torch.float32)
    graph = to_torch_csr_tensor(edges, weights, size=adjacency.shape)
    spread = np.maximum(vectors.std(axis=0), 1e-4)  # a few of MiniLM's dimensions are constant
    features = torch.tensor((vectors - vectors.mean(axis=0)) / spread)

    def network(kind: Any, **settings: Any) -> Result:
        best_epochs: dict[float, int] = {}

        def scores(data: PeerData, dropout: float) -> np.ndarray:
            torch.manual_seed(0)
            model = kind(
                features.shape[1], _HIDDEN, 2, len(data.classes), dropout=dropout, **settings
            )
            found, best_epochs[dropout] = _train(
                model, features, graph, data, best_epochs.get(dropout)
            )
            return found

        return rows.tuned(scores, _DROPOUTS)

    def corrected(data: PeerData, cost: float, scale: float, alpha: float) -> np.ndarray:
        """Runs Correct and Smooth on the SVM's scores, which beat an MLP's on the vectors."""
        labels, known = torch.tensor(data.labels[data.train]), torch.tensor(data.train)
        beliefs = torch.softmax(
            5 * torch.tensor(svm_margins(data, cost), dtype=torch.float32), dim=1
        )
        steps = nn.CorrectAndSmooth(10, 0.5, 10, alpha, autoscale=False, scale=scale)
        beliefs = steps.correct(beliefs, labels, known, graph) if scale else beliefs
        return steps.smooth(beliefs, labels, known, graph).numpy()

    return {
        "gcn": network(nn.GCN, cached=True),
        "graphsage": network(nn.GraphSAGE),
        "correct_and_smooth": rows.tuned(corrected, COSTS, (0.0, 1.0), (0.3, 0.5, 0.7, 0.85)),
    }


def _train(
    model: Any, features: torch.Tensor, graph: torch.Tensor, rows: PeerData, last: int | None
) -> tuple[np.ndarray, int]:
    """Returns the scores at the best epoch, and that epoch. A refit stops at epoch `last`."""
    labels = torch.tensor(rows.labels[rows.train])
    optimizer = torch.optim.Adam(model.parameters(), _LEARNING_RATE)
    best, best_accuracy, best_epoch = np.zeros(0), -1.0, 0
    for epoch in range(_EPOCHS):
        model.train()
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(features, graph)[rows.train], labels).backward()
        optimizer.step()
        if epoch % 2 or (last is not None and epoch < last):
            continue
        with torch.no_grad():
            scores = model.eval()(features, graph).numpy()
        if (accuracy := rows.accuracy(scores, rows.validation)) > best_accuracy:
            best, best_accuracy, best_epoch = scores, accuracy, epoch
        if epoch == last or epoch - best_epoch >= _PATIENCE:
            break
    return best, best_epoch
