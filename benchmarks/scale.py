"""Time and memory on generated graphs of the GR-GCN paper's largest size, and ten times that."""

import functools
import json
import time
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import shorttext_jax
from benchmarks.harness import Bench, Result, cost, mean, percent, print_table, train
from benchmarks.speed.exchange import save
from benchmarks.speed.race import apart
from shorttext_jax.data.load import load_dataset
from shorttext_jax.data.options import DataOptions
from shorttext_jax.runs.model_folder import load_model

_NODES, _EDGES, _CLASSES = 280_000, 6_500_000, 1100
_WORDS, _TITLE_WORDS, _TOPICAL_SHARE, _HOMOPHILY = 100_000, 10, 0.2, 0.5
_NEW_ROWS = 1000


def generate(folder: Path, times: int) -> tuple[Path, Path]:
    """Writes a graph whose class sizes, word counts and degrees all have long tails.

    Half of the edges join two nodes of the same class.
    """
    rows_path, edges_path = folder / f"rows_{times}.parquet", folder / f"edges_{times}.parquet"
    if edges_path.exists():
        return rows_path, edges_path
    rng, nodes, edges = np.random.default_rng(0), _NODES * times, _EDGES * times
    labels = np.sort(_zipf(rng, _CLASSES, nodes, offset=20))
    letters = rng.integers(ord("a"), ord("z") + 1, (_WORDS, 6), np.uint8)
    vocabulary = pa.array(letters.view("S6").ravel()).cast(pa.string())
    shape = nodes, _TITLE_WORDS
    topical = (labels[:, None] * 37 + _zipf(rng, 200, shape, offset=2) + 1000) % _WORDS
    words = np.where(rng.random(shape) < _TOPICAL_SHARE, topical, _zipf(rng, _WORDS, shape, 30))
    texts = pc.binary_join_element_wise(*(vocabulary.take(column) for column in words.T), " ")
    pq.write_table(pa.table({"id": np.arange(nodes), "text": texts, "label": labels}), rows_path)

    popularity = np.cumsum(rng.pareto(2.0, nodes) + 0.1)
    bounds = np.concatenate([[0], popularity])[np.searchsorted(labels, np.arange(_CLASSES + 1))]
    sources = np.sort(rng.integers(nodes, size=edges, dtype=np.int32))
    within = rng.random(edges) < _HOMOPHILY
    low = np.where(within, bounds[labels[sources]], 0)
    high = np.where(within, bounds[labels[sources] + 1], popularity[-1])
    targets = np.searchsorted(popularity, rng.uniform(low, high)).astype(np.int32)
    pq.write_table(pa.table({"source": sources, "target": targets}), edges_path)
    return rows_path, edges_path


def _zipf(
    rng: np.random.Generator, kinds: int, shape: int | tuple[int, int], offset: int
) -> np.ndarray:
    chances = 1 / (np.arange(kinds) + offset)
    return rng.choice(kinds, shape, p=chances / chances.sum())


def training_run(bench: Bench, times: int, folder: Path, **flags: Any) -> Result:
    rows, edges = generate(bench.folder, times)
    result = train(folder, data=rows, edges=edges, encoder="none", **flags)
    epochs = map(json.loads, (folder / "history.jsonl").read_text().splitlines())
    return result | {"epoch_seconds": sum(epoch["seconds"] for epoch in epochs)}


def pyg_run(bench: Bench, model_folder: Path, folder: Path) -> Result:
    """Trains PyG's GCN on our model's features and split. It needs torch_geometric."""
    scorer: Any = load_model(model_folder).scorer
    data, _ = load_dataset(str(generate(bench.folder, 1)[0]), DataOptions())
    graph = {"adjacency": scorer.graph.adjacency, "features": scorer.vectors.embed(data.texts)}
    save(folder, **graph, labels=data.labels.indices.astype(int), split=data.split)
    return apart("torch_gcn:until_converged", folder)


def new_rows_run(bench: Bench, model_folder: Path, _: Path) -> Result:
    """Times a loaded model's first prediction, on copies of old rows and edges under new ids."""
    rows, edges = (pq.read_table(path).to_pandas() for path in generate(bench.folder, 1))
    rows = rows.sample(_NEW_ROWS, random_state=0)
    edges = edges[edges.source.isin(rows.id)]
    edges = edges.assign(source=edges.source + _NODES)
    model = shorttext_jax.load(model_folder)
    started = time.perf_counter()
    labels = model.predict(rows.text, ids=rows.id + _NODES, edges=edges)
    seconds = time.perf_counter() - started
    return {"seconds": seconds, "accuracy": float(np.mean(labels == rows.label.astype(str)))}


def main() -> None:
    bench = Bench.from_command_line("scale", __doc__, needs_data=False)
    run = functools.partial(functools.partial, training_run, bench)
    runs = {
        "gr_gcn_plus/280k": run(1, model="gr_gcn_plus"),
        "gr_gcn/280k": run(1, model="gr_gcn"),
        "gr_gcn_plus/2800k": run(10, model="gr_gcn_plus"),
    }
    lines = []
    for name, measure in runs.items():
        result, new = bench.cell(name, measure), None
        if result and name.endswith("/280k"):
            timed = functools.partial(new_rows_run, bench, bench.folder / name)
            new = bench.cell(f"{name}_new_rows", timed)
        accuracy = percent(mean([result], "test", "accuracy"))
        lines.append([name, accuracy, *cost(result), f"{new['seconds']:.1f}" if new else ""])
    print_table(["run", "test accuracy", "minutes", "GB", "cores", "1,000 new rows, s"], lines)
    peer = bench.cell("pyg/280k", functools.partial(pyg_run, bench, bench.folder / "gr_gcn/280k"))
    if peer and (ours := bench.cell("gr_gcn/280k", runs["gr_gcn/280k"])):
        our_line = [
            "gr_gcn",
            percent(ours["validation"]["accuracy"]),
            f"{ours['epoch_seconds']:.0f}",
        ]
        theirs = ["PyG", percent(peer["accuracy"]), f"{peer['seconds']:.0f}"]
        print_table(["network", "validation accuracy", "seconds in epochs"], [our_line, theirs])


if __name__ == "__main__":
    main()
