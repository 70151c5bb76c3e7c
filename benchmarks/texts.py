"""PACS+ beside its peers on the sets with context, and with that context shuffled or removed.

The fine-tuned peer needs torch.
"""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import peers
from benchmarks.datasets import rows_file
from benchmarks.harness import Bench, Result, cost, mean, percent, print_table, train
from shorttext_jax.encoders.choice import ENGLISH

_LARGE = ("huffpost", "huffpost_30k", "arxiv", "movies", "banking77")
_SMALL = ("rotten_tomatoes", "amazon_reviews")  # where one seed is not enough
_PEER_RATES = (2e-4, 5e-5)


def plus_run(bench: Bench, name: str, seed: int, folder: Path, **flags: Any) -> Result:
    flags.setdefault("data", rows_file(bench, name))
    return train(folder, seed=seed, **flags)


def best_run(bench: Bench, name: str, folder: Path, **flags: Any) -> Result:
    flagfile = "launch/flags/best/text.flags"
    data = rows_file(bench, name)
    return train(folder, resume=True, flagfile=flagfile, seed=0, data=data, **flags)


def shuffled_run(bench: Bench, name: str, seed: int, folder: Path) -> Result:
    rows = pd.read_parquet(rows_file(bench, name))
    contexts = np.random.default_rng(seed).permutation(rows.get("context", [""] * len(rows)))
    rows.assign(context=contexts).to_parquet(path := folder / "shuffled.parquet", index=False)
    return plus_run(bench, name, seed, folder, data=str(path))


def peer_run(bench: Bench, name: str, _: Path, *, encoder: bool) -> Result:
    rows = peers.PeerData(rows_file(bench, name))
    if not encoder:
        return peers.svm(rows)
    from shorttext_jax.encoders.bert_encoder import BertEncoder

    vectors = BertEncoder.fetch(ENGLISH).embed(rows.table.text.tolist())
    return peers.svm_plus_logistic(rows, vectors)


def fine_tuned_run(bench: Bench, name: str, _: Path, *, bfloat16: bool) -> Result:
    """The rate is chosen on validation rows, and the refit stops at that rate's best epoch."""
    from benchmarks.torch_peers import fine_tuned_scores

    best_epochs: dict[float, int] = {}

    def scores(rows: peers.PeerData, rate: float) -> np.ndarray:
        epochs = list(fine_tuned_scores(rows, ENGLISH, rate, bfloat16=bfloat16))
        best = int(np.argmax([rows.accuracy(scores, rows.validation) for scores in epochs]))
        return epochs[min(best_epochs.setdefault(rate, best), len(epochs) - 1)]

    return peers.PeerData(rows_file(bench, name)).tuned(scores, _PEER_RATES)


def main() -> None:
    bench = Bench.from_command_line("texts", __doc__)
    bind = functools.partial
    columns = []
    for name in _LARGE + _SMALL:
        seeds = bench.seeds if name in _SMALL else range(1)
        seeded = {
            "default": bind(plus_run, bench, name),
            "no_encoder": bind(plus_run, bench, name, encoder="none"),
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
            "svm": bind(peer_run, encoder=False),
            "svm_and_encoder": bind(peer_run, encoder=True),
            "fine_tuned": bind(fine_tuned_run, bfloat16=False),
            "fine_tuned_bfloat16": bind(fine_tuned_run, bfloat16=True),
        }
        for kind, run in single.items():
            runs[kind] = [bench.cell(f"{kind}/{name}", bind(run, bench, name))]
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
