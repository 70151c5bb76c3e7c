"""What `ask` gains, with a language model's recorded answers replayed from a stand-in server."""

import functools
import json
from pathlib import Path
from typing import Any

import pandas as pd

import shorttext_jax
from benchmarks.chat_server import chat_server, row_of
from benchmarks.datasets import part_rows
from benchmarks.draws import embedding_once
from benchmarks.harness import Bench, Result, percent, print_table
from launch import review

_UNLABELLED, _BY_A_PERSON = 5000, 100


def replay_run(bench: Bench, folder: Path) -> Result:
    """Only the rows with a recorded answer can be asked about. The others teach unlabelled."""
    rows, test = (
        part_rows(bench, "banking77", "train", _UNLABELLED),
        part_rows(bench, "banking77", "test"),
    )
    recorded = pd.read_parquet(bench.data / "banking77/model_labelled.parquet")
    answer_of = dict(zip(recorded.text, recorded.label, strict=True))
    model, found = shorttext_jax.create("pacs_plus"), {}

    def fit(name: str, labels: Any = None, **more: Any) -> None:
        model.fit(rows.text, labels, classes=sorted(set(rows.label)), **more)
        found[name] = model.metrics_ | {"accuracy": model.score(test.text, test.label)}

    def asked(count: int) -> pd.DataFrame:
        with chat_server(lambda r: json.dumps({"label": answer_of[row_of(r)["text"]]})) as server:
            llm = {"llm": f"recorded-{count}", "llm_url": server.url}
            return shorttext_jax.ask(recorded.text, workdir=folder, rows=count, **llm).to_pandas()

    fit("class names", workdir=folder, overwrite=True)
    answers = asked(len(recorded))
    fit("300 answers, for random rows", corrections=answers.sample(300, random_state=0))
    fit("300 answers", corrections=asked(300))
    person = rows.label.where(rows.index.isin(rows.sample(_BY_A_PERSON, random_state=1).index))
    fit("those, and 100 random rows from a person", person, corrections=answers)

    answers.to_parquet(folder / "1.parquet")
    reviewed = folder / "reviewed"
    fit("1,000 answers", corrections=folder / "1.parquet", workdir=reviewed, overwrite=True)
    rows[["text"]].to_parquet(data := folder / "rows.parquet")
    flags = f"--data={data}", f"--workdir={reviewed}", f"--output={folder}/2.parquet", "--overwrite"
    review.COMMAND.main([*flags, f"--rows={_BY_A_PERSON}"])
    sheet = pd.read_parquet(folder / "2.parquet")
    truth = rows.drop_duplicates("text").set_index("text").label
    sheet.assign(label=sheet.text.map(truth), checked="x").to_parquet(folder / "2.parquet")
    fit("those, and a review of 100 rows", corrections=str(folder / "[12].parquet"))
    return found


def main() -> None:
    bench, lines = Bench.from_command_line("language_model", __doc__), []
    with embedding_once():
        found = bench.cell("replay", functools.partial(replay_run, bench)) or {}
    for name, result in found.items():
        estimate = [percent(result.get("estimate", {}).get(k)) for k in ("accuracy", "low", "high")]
        lines.append([name, percent(result["accuracy"]), *estimate])
    print_table(["labels", "test accuracy", "estimate", "low", "high"], lines)


if __name__ == "__main__":
    main()
