"""Compares encoders in the default model, on few labels.

The scores are on validation rows, since they are used to choose the default encoder.
"""

import functools
import time
from pathlib import Path

import shorttext_jax
from benchmarks.datasets import few_rows, part_rows
from benchmarks.harness import Bench, Result, mean, percent, print_table
from shorttext_jax.encoders.choice import ENGLISH, LARGE_ENGLISH, MULTILINGUAL
from shorttext_jax.encoders.encoder import fetch_encoder

_PROMPTS = {
    ENGLISH: "",
    "sentence-transformers/all-MiniLM-L12-v2": "",
    LARGE_ENGLISH: "",
    MULTILINGUAL: "",
    "intfloat/e5-small-v2": "query:",
    "ibm-granite/granite-embedding-small-english-r2": "",
}
_SETS = {"banking77": "five", "clinc150": "five", "tnews_zh": "sixteen"}
_SCORED_ROWS = 1000


def encoder_run(bench: Bench, encoder: str, name: str, _: Path) -> Result:
    rows, scored = (
        few_rows(bench, name, _SETS[name]),
        part_rows(bench, name, "validation", _SCORED_ROWS),
    )
    model = shorttext_jax.create("pacs_plus", encoder=encoder, encoder_prompt=_PROMPTS[encoder])
    fetch_encoder(encoder)  # so that no download is timed
    started = time.perf_counter()
    model.fit(rows.text, rows.label)
    fitted = time.perf_counter()
    accuracy = model.score(scored.text, scored.label)
    return {"accuracy": accuracy, "fit": fitted - started, "score": time.perf_counter() - fitted}


def main() -> None:
    bench, lines = Bench.from_command_line("encoders", __doc__), []
    for encoder in _PROMPTS:
        found = [
            bench.cell(f"{encoder}/{name}", functools.partial(encoder_run, bench, encoder, name))
            for name in _SETS
        ]
        seconds = (f"{found[0][key]:.0f}" if found[0] else "" for key in ("fit", "score"))
        lines.append(
            [f"`{encoder}`", *(percent(mean([result], "accuracy")) for result in found), *seconds]
        )
    print_table(["encoder", *_SETS, "fit, s", f"{_SCORED_ROWS:,} texts, s"], lines)


if __name__ == "__main__":
    main()
