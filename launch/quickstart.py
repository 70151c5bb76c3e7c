"""Trains the default model and both papers' on installed docstrings, and shows predictions."""

import json
import sys
from pathlib import Path

from launch import train
from launch.cli import Command, Flag, Given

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

    def paper(name: str) -> list[str]:
        return [f"--flagfile=launch/flags/{file}.flags" for file in (f"paper/{name}", "quickstart")]

    models = {
        "pacs_plus": [f"--encoder={given.get('encoder')}"] if given.get("encoder") else [],
        "pacs": [*paper("pacs"), "--epochs=6"],  # more add a few points, and a minute
        "gr_gcn": [*paper("gr_gcn"), f"--edges={edges}", "--context_column="],
    }
    for name, flags in models.items():
        arguments = [*flags, f"--data={data}", f"--workdir={runs / name}"]
        arguments += ["--overwrite"] if given.get("overwrite") else []
        print("\n$ python -m launch.train", *arguments, flush=True)
        train.train(train.COMMAND.parse(arguments))
        model, query = load_model(runs / name), Query(_NEW_TEXTS)
        print(f"\n{name} on new texts:")
        for row in model.table(query, model.rank(query)).to_pylist():
            print(f"  {row['label']:18}{row['probability']:5.0%}  {row['text']}")

    print("\nmodel      test accuracy  largest class")
    for name in models:
        test = json.loads((runs / name / "metrics.json").read_text())["test"]
        print(f"{name:11}{test['accuracy']:13.1%}{test['largest_class_share']:15.1%}")


COMMAND = Command(
    "quickstart",
    "Trains three models to tell a SciPy or NumPy function's subpackage from its summary line.",
    {
        "Run": [
            Flag("workdir", str, "Where the data and the runs go. [runs]", is_path=True),
            Flag("encoder", str, "The default model's encoder. `none` downloads nothing."),
            Flag("overwrite", bool, "Replace the runs of an earlier quickstart."),
        ]
    },
    quickstart,
)

if __name__ == "__main__":
    sys.exit(COMMAND.main())
