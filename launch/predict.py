"""Labels the rows of a file with a trained model."""

import sys
from pathlib import Path

from launch import inputs
from launch.cli import Command, Flag, Given
from shorttext_jax.errors import InputError

_OUTPUT = [
    Flag("output", str, "The file to write: csv, tsv, json, jsonl, parquet or xlsx.", True, True),
    Flag("top_k", int, "Also write label_2, probability_2 and so on, up to this rank. [1]"),
]
_READING = ("format", "encoding", "sheet", "text_column", "id_column")


def predict(given: Given) -> None:
    from shorttext_jax.data.load import load_query
    from shorttext_jax.data.write import check_output, write_table
    from shorttext_jax.model_folder import load_model

    if (top_k := given.get("top_k", 1)) < 1:
        raise InputError(f"--top_k must be at least 1, not {top_k}.")
    check_output(
        given["output"], [given[flag.name] for flag in inputs.SOURCES if given.get(flag.name)]
    )
    model = load_model(Path(given["workdir"]))
    options = inputs.data_options(given, model.options)
    query = load_query(given["data"], options, **inputs.graph_sources(given, model.config))
    write_table(model.table(query, model.rank(query, top_k), top_k), given["output"])
    print(f"Wrote {len(query.texts):,} predictions to {given['output']}.", file=sys.stderr)


COMMAND = Command(
    "predict",
    "Writes id, text, label and probability for each row of --data, in order.",
    {
        "Files": [inputs.SAVED_MODEL, *inputs.SOURCES, *_OUTPUT],
        "Reading, by default as in training": inputs.options_as_trained(
            *_READING, "edge_columns", "interaction_columns"
        ),
    },
    predict,
)

if __name__ == "__main__":
    sys.exit(COMMAND.main())
