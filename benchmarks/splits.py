"""The default model beside the second peer, over five random splits of each set."""

import functools
from pathlib import Path

import numpy as np
import pandas as pd

import shorttext_jax
from benchmarks import peers
from benchmarks.datasets import rows_file
from benchmarks.harness import Bench, Result, mean, percent, print_table
from shorttext_jax.encoders.choice import ENGLISH
from shorttext_jax.encoders.encoder import fetch_encoder

_SETS, _SPLITS = ("rotten_tomatoes", "amazon_reviews", "banking77"), 5
# Seeds start at 1, because seed 0 leaves a part of `rotten_tomatoes` with a single class.


def _split(bench: Bench, name: str, seed: int) -> pd.DataFrame:
    """Returns the rows with their `split` column shuffled, so the parts keep their sizes."""
    rows = pd.read_parquet(rows_file(bench, name))
    return rows.assign(split=np.random.default_rng(seed).permutation(rows.split))


@functools.cache
def _vectors(bench: Bench, name: str) -> np.ndarray:
    return fetch_encoder(ENGLISH).embed(pd.read_parquet(rows_file(bench, name)).text.tolist())


def peer_run(bench: Bench, name: str, seed: int, folder: Path) -> Result:
    _split(bench, name, seed).to_parquet(path := folder / "rows.parquet")
    return peers.svm_plus_logistic(peers.PeerData(path), _vectors(bench, name))


def main() -> None:
    bench, lines = Bench.from_command_line("splits", __doc__), []
    model = shorttext_jax.create("pacs_plus")  # One estimator, so that each text is embedded once.

    def our_run(name: str, seed: int, _: Path) -> Result:
        rows = _split(bench, name, seed)
        return model.fit(
            rows.text, rows.label, context=rows.get("context"), split=rows.split
        ).metrics_

    for name in _SETS:
        peer, ours = (
            [
                bench.cell(f"{kind}/{name}/{s}", functools.partial(run, name, s))
                for s in range(1, _SPLITS + 1)
            ]
            for kind, run in (("peer", functools.partial(peer_run, bench)), ("ours", our_run))
        )
        pairs = (
            (mean([result], "test", "accuracy") for result in pair)
            for pair in zip(peer, ours, strict=True)
        )
        wins = sum(bool(theirs and mine and mine > theirs) for theirs, mine in pairs)
        means = (percent(mean(results, "test", "accuracy")) for results in (peer, ours))
        lines.append([f"`{name}`", *means, f"{wins} of {_SPLITS}"])
    print_table(["test accuracy", "second peer", "ours", "splits on which ours is ahead"], lines)


if __name__ == "__main__":
    main()
