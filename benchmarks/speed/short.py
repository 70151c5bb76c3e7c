"""Runs only the training and embedding races, offline, on generated data and weights."""

import dataclasses
import functools
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Bench, Result
from benchmarks.speed.race import apart
from benchmarks.speed.works import PEERS, print_races, race_run

# These sizes are about those of `huffpost` and of MiniLM.
_ROWS, _CLASSES, _WORDS, _TEXT_WORDS, _CONTEXT_WORDS = 200_000, 41, 46_000, 10, 20
_PIECES, _WIDTH, _LAYERS, _HEADS = 30_000, 384, 6, 12


def write_data(folder: Path) -> Result:
    import transformers

    rng, words = np.random.default_rng(0), np.array([f"w{number}" for number in range(_WORDS)])
    chances = 1 / np.arange(3, _WORDS + 3)

    def texts(mean: int) -> list[str]:
        ends = np.cumsum(1 + rng.poisson(mean - 1, _ROWS))
        drawn = rng.choice(words, ends[-1], p=chances / chances.sum())
        return [" ".join(text) for text in np.split(drawn, ends[:-1])]

    columns = {"text": texts(_TEXT_WORDS), "context": texts(_CONTEXT_WORDS)}
    (folder / "huffpost").mkdir(exist_ok=True)
    rows = pd.DataFrame(columns).assign(label=rng.integers(_CLASSES, size=_ROWS))
    rows.to_parquet(folder / "huffpost/rows.parquet")

    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *(f"##{n}" for n in range(10))]
    pieces += words[:_PIECES].tolist()
    sizes = {"hidden_size": _WIDTH, "num_hidden_layers": _LAYERS, "num_attention_heads": _HEADS}
    config = transformers.BertConfig.from_dict(sizes | {"intermediate_size": 4 * _WIDTH})
    transformers.BertModel(config).save_pretrained(folder / "encoder")
    (folder / "encoder/vocab.txt").write_text("\n".join(pieces))
    return {}


def main() -> None:
    bench = Bench.from_command_line("speed_short", __doc__, needs_data=False)
    dataclasses.replace(bench, only="").cell("data", functools.partial(apart, "short:write_data"))
    bench = dataclasses.replace(bench, data=bench.folder / "data")
    print_races(
        {work: bench.cell(work, functools.partial(race_run, bench, work, 1)) for work in PEERS}
    )


if __name__ == "__main__":
    main()
