"""Writes the inputs that both sides of a race read.

Each function also returns the least work that a lap must do: the `operations` in its matrix
products, and the `bytes` that cannot stay in a cache.
"""

import dataclasses
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks import scale
from benchmarks.datasets import rows_file
from benchmarks.harness import Bench, Result
from benchmarks.speed.exchange import save
from benchmarks.speed.ours import pacs_task, tuning_task
from pacs_jax.config import PACSConfig
from shorttext_jax.data.dataset import Dataset, Split
from shorttext_jax.data.load import load_dataset
from shorttext_jax.data.options import DataOptions
from shorttext_jax.encoders.bert_encoder import BertEncoder
from shorttext_jax.encoders.choice import ENGLISH
from shorttext_jax.text.corpus import corpus
from shorttext_jax.text.vocabulary import Vocabulary

_PACS_BATCHES, _TUNED_ROWS, _EMBEDDED_TEXTS = 100, 1280, 4096
_WIDTH = 128


def pacs(bench: Bench, folder: Path, times: int) -> Result:
    """Writes the inputs for PACS, whose lap is the first batches of an epoch."""
    data = _headlines(bench)
    # Word2Vec keeps these words.
    kept = Vocabulary.fit(corpus(data, with_context=True), min_count=2).words
    rows = np.tile(np.arange(len(data.texts)), times)
    data = dataclasses.replace(
        data,
        texts=data.texts * times,
        contexts=(data.contexts or []) * times,
        labels=data.labels[rows],
        split=data.split[rows],
        ids=None,
    )
    task, rng = pacs_task(data, kept), np.random.default_rng(0)
    plan = task.plan(rng)
    batches = [task.gather(rows, rng) for rows in plan[:_PACS_BATCHES]]
    save(folder, data=data, words=kept, plan=plan[:_PACS_BATCHES])
    shapes = {path: values.shape for path, values in task.params.items()}
    save(folder / "peer", batches=batches, shapes=shapes, settings=dataclasses.asdict(PACSConfig()))

    sizes = {path: values.size for path, values in task.params.items()}
    per_token = sum(size for path, size in sizes.items() if path.startswith(("encoder", "decoder")))
    per_row = sum(size for path, size in sizes.items() if path.startswith(("context", "head")))
    tokens = np.concatenate([batch["tokens"].ravel() for batch in batches])
    rows_read = sum(map(len, plan[:_PACS_BATCHES]))
    return {
        "operations": 6 * (per_token * int(np.sum(tokens >= 0)) + per_row * rows_read),
        # Adam reads and writes each weight and its two moments.
        "bytes": 24 * sum(sizes.values()) * len(batches),
        "laps_per_unit": len(plan) / len(batches),
    }


def gr_gcn(bench: Bench, folder: Path, times: int) -> Result:
    """Writes the inputs for GR-GCN, whose lap is an update and then scoring the validation rows."""
    rows, edges = (pd.read_parquet(path) for path in scale.generate(folder, times))
    nodes, classes, rng = len(rows), int(rows.label.max()) + 1, np.random.default_rng(0)
    edges = edges[edges.source != edges.target]
    ends = edges.source.to_numpy(), edges.target.to_numpy()
    one_way = sparse.csr_array((np.ones(len(edges), np.float32), ends), (nodes, nodes))
    adjacency = sparse.csr_array(one_way + one_way.T)
    parts = Split.TRAIN, Split.VALIDATION, Split.TEST
    split = rng.choice(parts, nodes, p=(0.75, 0.1, 0.15)).astype(np.int8)
    features = 0.1 * rng.standard_normal((nodes, _WIDTH), np.float32)
    save(folder, adjacency=adjacency, features=features, labels=rows.label.to_numpy(), split=split)
    training, validation = (float(np.mean(split == part)) for part in parts[:2])
    return {
        "operations": 2 * nodes * _WIDTH * (3 * _WIDTH + classes * (3 * training + validation)),
        # A row is fetched for each edge forward and backward, and for those of validation rows.
        "bytes": 4 * _WIDTH * (adjacency.nnz + nodes) * (2 + validation),
    }


def embedding(bench: Bench, folder: Path, times: int) -> Result:
    data = _headlines(bench)
    rows = np.random.default_rng(0).permutation(len(data.texts))[: _EMBEDDED_TEXTS * times]
    save(folder, texts=(texts := data.query(rows).texts), encoder=_encoder(bench))
    return {"operations": 2 * _encoder_products(bench, texts)[0], "bytes": 0}


def fine_tuning(bench: Bench, folder: Path, times: int) -> Result:
    """Writes the inputs for fine-tuning. `times` multiplies the batch size."""
    data = dataclasses.replace(_headlines(bench), contexts=None)
    size = PACSConfig.batch_size * times
    plan = tuning_task(data, size, _encoder(bench)).plan(np.random.default_rng(0))[
        : _TUNED_ROWS // size
    ]
    save(folder, data=data, plan=plan, batch_size=size, encoder=_encoder(bench))
    batches = [(data.query(rows).texts, data.labels[rows].indices) for rows in plan]
    save(folder / "peer", batches=batches, classes=len(data.classes), encoder=_encoder(bench))
    products, weights = _encoder_products(bench, data.query(np.concatenate(plan)).texts)
    return {
        "operations": 6 * products,
        "bytes": 24 * weights * len(plan),
        "laps_per_unit": 1 / len(plan),
    }


def write_rows(bench: Bench, folder: Path, count: int) -> None:
    rows = pd.read_parquet(rows_file(bench, "huffpost")).sample(count, random_state=0)
    rows.to_parquet(folder / "rows.parquet")


def _headlines(bench: Bench) -> Dataset:
    return load_dataset(str(rows_file(bench, "huffpost")), DataOptions())[0].for_training()


def _encoder(bench: Bench) -> str:
    """Returns the encoder that `short.py` generated, if there is one, or else MiniLM."""
    return str(folder) if (folder := bench.data / "encoder").is_dir() else ENGLISH


def _encoder_products(bench: Bench, texts: list[str]) -> tuple[int, int]:
    """Returns the multiplications of one pass without padding, and the number of weights."""
    encoder = BertEncoder.fetch(_encoder(bench))
    sizes = {name: weights.size for name, weights in encoder.weights.items()}
    per_token = sum(size for name, size in sizes.items() if name.startswith("layer_"))
    return per_token * int(encoder.tokenize(texts).lengths.sum()), sum(sizes.values())
