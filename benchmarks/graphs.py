"""Compares GR-GCN+ with its peers and controls on product graphs. The PyG peers need torch."""

import functools
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.metrics import f1_score

import shorttext_jax
from benchmarks import peers
from benchmarks.datasets import edges_file, rows_file, with_shuffled_ids
from benchmarks.harness import Bench, Result, cost, mean, percent, print_table, python, train

_SETS = ("toys", "beauty", "clothing", "cora")
_RARE = 10  # A class is rare if it has fewer training rows than this.


def plus_run(bench: Bench, name: str, seed: int, folder: Path, **flags: Any) -> Result:
    flags.setdefault("edges", edges_file(bench, name))
    data = rows_file(bench, name)
    return train(folder, seed=seed, data=data, **flags) | _rare_classes(data, folder)


def no_sharing_run(bench: Bench, name: str, folder: Path) -> Result:
    return plus_run(bench, name, 0, folder, encoder="none", label_sharing=False)


def shuffled_run(bench: Bench, name: str, folder: Path) -> Result:
    edges = with_shuffled_ids(edges_file(bench, name), ["source", "target"], folder)
    return plus_run(bench, name, 0, folder, edges=edges)


def unseen_run(bench: Bench, name: str, seed: int, folder: Path) -> Result:
    """Trains without the test nodes, and then predicts them with and without their edges."""
    rows, edges = pd.read_parquet(rows_file(bench, name)), pd.read_parquet(edges_file(bench, name))
    new = rows.split == "test"
    touching = edges.source.isin(rows.id[new]) | edges.target.isin(rows.id[new])
    tables = {"old": rows[~new], "new": rows[new]}
    tables |= {"old_edges": edges[~touching], "new_edges": edges[touching]}
    for part, table in tables.items():
        table.to_parquet(folder / f"{part}.parquet", index=False)
    run = folder / "run"
    run.mkdir(exist_ok=True)
    old: Result = {"data": folder / "old.parquet", "edges": folder / "old_edges.parquet"}
    result = train(run, seed=seed, **old)
    for kind, more in (("edges", [f"--edges={folder}/new_edges.parquet"]), ("alone", [])):
        output = folder / f"{kind}.parquet"
        files = f"--workdir={run}", f"--data={folder}/new.parquet", f"--output={output}"
        python(folder, "-m", "launch.predict", *files, *more)
        right = pd.read_parquet(output).label.to_numpy() == rows.label[new].to_numpy()
        result[kind] = {"accuracy": float(right.mean())}
    return result


def peer_run(bench: Bench, name: str, _: Path) -> Result:
    rows = peers.PeerData(rows_file(bench, name))
    adjacency = rows.adjacency(edges_file(bench, name))
    return {"svm": peers.svm(rows), "vote": peers.svm_plus_votes(rows, adjacency)}


def pyg_run(bench: Bench, name: str, _: Path) -> Result:
    from benchmarks.pyg_peers import pyg_results

    rows = peers.PeerData(rows_file(bench, name))
    model: Any = shorttext_jax.load(bench.folder / "default" / name / "0")
    vectors = model.transform(rows.table.text)
    return pyg_results(rows, rows.adjacency(edges_file(bench, name)), vectors)


def _rare_classes(data: Path, folder: Path) -> Result:
    """Scores the test rows of the classes that have some training rows, but few."""
    sizes = pd.read_parquet(data).query("split != 'test'").label.value_counts()
    found = pd.read_parquet(folder / "predictions.parquet").query("split == 'test'")
    rare = found[found.true_label.isin(sizes.index[sizes < _RARE])]
    if rare.empty:
        return {}
    labels = rare.true_label.unique()
    macro_f1 = f1_score(found.true_label, found.label, labels=labels, average="macro")
    return {"rare": {"accuracy": (rare.label == rare.true_label).mean(), "macro_f1": macro_f1}}


def main() -> None:
    bench = Bench.from_command_line("graphs", __doc__)
    bind = functools.partial
    columns = []
    for name in _SETS:
        seeded = {
            "default": bind(plus_run, bench, name),
            "no_encoder": bind(plus_run, bench, name, encoder="none"),
            "unseen": bind(unseen_run, bench, name),
        }
        seeds = bench.seeds[:1] if name == "cora" else bench.seeds
        runs = {
            kind: [bench.cell(f"{kind}/{name}/{seed}", bind(run, seed)) for seed in seeds]
            for kind, run in seeded.items()
        }
        single = {"no_sharing": no_sharing_run, "shuffled": shuffled_run}
        for kind, run in (single | {"peer": peer_run, "pyg": pyg_run}).items():
            runs[kind] = [bench.cell(f"{kind}/{name}", bind(run, bench, name))]
        columns.append(runs | {"sharing": runs["no_encoder"][:1], "first": runs["unseen"][:1]})

    def line(title: str, kind: str, *keys: str) -> list[str]:
        return [title, *(percent(mean(runs[kind], *keys)) for runs in columns)]

    test = "test", "accuracy"
    accuracies = [
        line("peer: SVM", "peer", "svm", *test),
        line("peer: SVM plus vote", "peer", "vote", *test),
        line("peer: PyG GCN", "pyg", "gcn", *test),
        line("peer: PyG GraphSAGE", "pyg", "graphsage", *test),
        line("peer: PyG Correct and Smooth", "pyg", "correct_and_smooth", *test),
        line("`gr_gcn_plus`", "default", *test),
        line("`--encoder=none`", "no_encoder", *test),
        line("test nodes unseen, given their edges", "unseen", "edges", "accuracy"),
        line("test nodes unseen, no edges", "unseen", "alone", "accuracy"),
        line("the same, seed 0", "first", "alone", "accuracy"),
        line("shuffled edges, seed 0", "shuffled", *test),
        line("calibration error", "default", "test", "calibration_error"),
    ]
    accuracies.append(["minutes", *(cost(runs["default"][0])[0] for runs in columns)])
    print_table(["test accuracy", *_SETS], accuracies)
    rare = [
        line(f"{title}, {setting}", kind, *keys)
        for title, keys in (
            ("macro F1, all classes", ("test", "macro_f1")),
            ("macro F1, rare classes", ("rare", "macro_f1")),
            ("accuracy, rare classes", ("rare", "accuracy")),
        )
        for setting, kind in (("with", "sharing"), ("without", "no_sharing"))
    ]
    print_table(["`--label_sharing`", *_SETS], rare)


if __name__ == "__main__":
    main()
