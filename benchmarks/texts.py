"""PACS+ beside its peers on the sets with context, and with that context shuffled or removed.

The fine-tuned peer needs torch.
"""

import functools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import peers
from benchmarks.datasets import rows_file
from benchmarks.harness import Bench, Result, cost, mean, percent, print_table, train
from pacs_jax.plus.config import PACSPlusConfig
from shorttext_jax.data.load import load_dataset
from shorttext_jax.data.options import DataOptions

_LARGE = ("huffpost", "huffpost_30k", "arxiv", "movies")
_SMALL = ("rotten_tomatoes", "amazon_reviews")  # where one seed is not enough
_PEER_RATES = (2e-4, 5e-5)


def plus_run(bench: Bench, name: str, seed: int, folder: Path, **flags: Any) -> Result:
    first = bench.folder / "default" / name / "0"
    flags.setdefault("reuse", [] if folder == first else first.glob("stages/embeddings*"))
    flags.setdefault("data", rows_file(bench, name))
    return train(folder, seed=seed, **flags)


def no_encoder_run(bench: Bench, name: str, seed: int, folder: Path) -> Result:
    default = bench.folder / "default" / name / str(seed)
    alike = "stages/svm.npz", "stages/word_vectors.npz", "checkpoints/network_on_words"
    reuse = [default / path for path in alike if (default / path).exists()]
    return plus_run(bench, name, seed, folder, encoder="none", reuse=reuse)


def best_run(bench: Bench, name: str, folder: Path, **flags: Any) -> Result:
    flagfile = "launch/flags/best/text.flags"
    data = rows_file(bench, name)
    return train(folder, resume=True, flagfile=flagfile, seed=0, data=data, **flags)


def shuffled_run(bench: Bench, name: str, seed: int, folder: Path) -> Result:
    rows = pd.read_parquet(rows_file(bench, name))
    contexts = np.random.default_rng(seed).permutation(rows.context.to_numpy())
    rows.assign(context=contexts).to_parquet(path := folder / "shuffled.parquet", index=False)
    return plus_run(bench, name, seed, folder, data=str(path))


def svm_run(bench: Bench, name: str, folder: Path) -> Result:
    rows = peers.Rows(rows_file(bench, name))
    margins = peers.svm_margins(rows)
    np.save(folder / "margins.npy", np.array(margins, np.float32))
    return rows.best(iter(margins))


def svm_and_encoder_run(bench: Bench, name: str, _: Path) -> Result:
    from shorttext_jax.text.embedder import CachedEncoder
    from shorttext_jax.text.encoder import Encoder
    from shorttext_jax.training.workspace import Workspace

    rows = peers.Rows(path := rows_file(bench, name))
    data, _summary = load_dataset(str(path), DataOptions())
    assert data.ids == rows.table.id.tolist()
    # The default run has embedded these texts already, if it has run.
    first = bench.folder / "default" / name / "0"
    workspace = Workspace(first if (first / "run.json").exists() else None)
    start = Encoder.fetch(PACSPlusConfig.encoder)
    encoder, training = CachedEncoder.fit(start, data, rows.train, workspace)
    vectors, held_out = (
        np.empty((len(data.texts), start.width), np.float32),
        [*rows.validation, *rows.test],
    )
    vectors[rows.train] = training
    vectors[held_out] = encoder.embed([data.texts[row] for row in held_out])
    margins = list(np.load(bench.folder / "svm" / name / "margins.npy"))
    return rows.best(peers.added(margins, list(peers.logistic_scores(rows, vectors))))


def fine_tuned_run(bench: Bench, name: str, rate: float, _: Path, *, bfloat16: bool) -> Result:
    from benchmarks.torch_peers import fine_tuned_scores

    rows = peers.Rows(rows_file(bench, name))
    started = time.perf_counter()
    result = rows.best(fine_tuned_scores(rows, PACSPlusConfig.encoder, rate, bfloat16=bfloat16))
    return result | {"seconds": time.perf_counter() - started}


def best_on_validation(results: list[Result | None]) -> Result | None:
    """None until every setting has run, so that a peer is never shown half tuned."""
    finished = [result for result in results if result]
    if len(finished) < len(results):
        return None
    return max(finished, key=lambda result: result["validation"]["accuracy"])


def main() -> None:
    bench = Bench.from_command_line("texts", __doc__)
    bind = functools.partial
    columns = []
    for name in _LARGE + _SMALL:
        seeds = bench.seeds if name in _SMALL else range(1)
        seeded = {
            "default": bind(plus_run, bench, name),
            "no_encoder": bind(no_encoder_run, bench, name),
            "no_context": bind(plus_run, bench, name, context_column=""),
            "shuffled_context": bind(shuffled_run, bench, name),
        }
        runs = {
            kind: [bench.cell(f"{kind}/{name}/{seed}", bind(run, seed)) for seed in seeds]
            for kind, run in seeded.items()
        }
        single: dict[str, Callable[..., Result]] = {
            "best": best_run,
            "best_bfloat16": bind(best_run, bfloat16=True),
            "svm": svm_run,
            "svm_and_encoder": svm_and_encoder_run,
        }
        for kind, run in single.items():
            runs[kind] = [bench.cell(f"{kind}/{name}", bind(run, bench, name))]
        for kind, bfloat16 in {"fine_tuned": False, "fine_tuned_bfloat16": True}.items():
            peer = bind(fine_tuned_run, bench, name, bfloat16=bfloat16)
            rates = [bench.cell(f"{kind}/{name}/{rate}", bind(peer, rate)) for rate in _PEER_RATES]
            runs[kind] = [best_on_validation(rates)]
        columns.append(runs)

    titles = {
        "svm": "peer: SVM",
        "svm_and_encoder": "peer: SVM plus frozen MiniLM",
        "fine_tuned": "peer: MiniLM, fine-tuned in PyTorch",
        "fine_tuned_bfloat16": "peer: the same in bfloat16",
        "best": "`best/text.flags`, seed 0",
        "best_bfloat16": "the same with `--bfloat16`",
        "default": "`pacs_plus`",
        "no_encoder": "`--encoder=none`",
        "no_context": "default, without context",
        "shuffled_context": "default, contexts shuffled",
    }
    lines = [
        [title, *(percent(mean(runs[kind], "test", "accuracy")) for runs in columns)]
        for kind, title in titles.items()
    ]
    errors = [percent(mean(runs["default"], "test", "calibration_error")) for runs in columns]
    print_table(["test accuracy", *_LARGE, *_SMALL], [*lines, ["calibration error", *errors]])
    costs = [
        [titles[kind], *(" / ".join(filter(None, cost(runs[kind][0]))) for runs in columns)]
        for kind in ("no_encoder", "default", "best", "best_bfloat16")
    ]
    print_table(["minutes / GB / cores", *_LARGE, *_SMALL], costs)


if __name__ == "__main__":
    main()
