"""Trains both papers' models on installed docstrings, and shows what they predict."""

import json
import sys
from pathlib import Path

from launch import train
from launch.cli import Command, Flag, Given

_MODELS = ("pacs", "gr_gcn")
_PACS_EPOCHS = 6  # more add a few points, and a minute
_NEW_TEXTS = [
    "Design a band-pass filter for a noisy signal.",
    "Test whether two samples come from the same distribution.",
    "Find the minimum of a function with bounds.",
    "Factor a symmetric matrix.",
]


def quickstart(given: Given) -> None:
    from launch.docstrings import docstring_tables
    from shorttext_jax.data.dataset import Query
    from shorttext_jax.data.write import write_table
    from shorttext_jax.runs.model_folder import load_model

    runs = Path(given.get("workdir", "runs"))
    data, edges = runs / "docstrings.parquet", runs / "docstring_edges.parquet"
    for table, path in zip(docstring_tables(), (data, edges), strict=True):
        write_table(table, str(path))

    for name in _MODELS:
        arguments = [f"--flagfile=launch/flags/paper/{name}.flags"]
        arguments += ["--flagfile=launch/flags/quickstart.flags"]
        arguments += [f"--data={data}", f"--workdir={runs / name}"]
        graph = [f"--edges={edges}", "--context_column="]
        arguments += graph if name == "gr_gcn" else [f"--epochs={_PACS_EPOCHS}"]
        arguments += ["--overwrite"] if given.get("overwrite") else []
        print("\n$ python -m launch.train", *arguments, flush=True)
        train.train(train.COMMAND.parse(arguments))

    print("\nmodel   test accuracy  largest class")
    for name in _MODELS:
        test = json.loads((runs / name / "metrics.json").read_text())["test"]
        print(f"{name:8}{test['accuracy']:13.1%}{test['largest_class_share']:15.1%}")
    query = Query(_NEW_TEXTS)
    for name in _MODELS:
        model = load_model(runs / name)
        print(f"\n{name} on new texts:")
        for row in model.table(query, model.rank(query)).to_pylist():
            print(f"  {row['label']:18}{row['probability']:5.0%}  {row['text']}")


COMMAND = Command(
    "quickstart",
    "Trains PACS and GR-GCN to tell a SciPy or NumPy function's subpackage from its summary line.",
    {
        "Run": [
            Flag("workdir", str, "Where the data and both runs go. [runs]", is_path=True),
            Flag("overwrite", bool, "Replace the runs of an earlier quickstart."),
        ]
    },
    quickstart,
)

if __name__ == "__main__":
    sys.exit(COMMAND.main())
