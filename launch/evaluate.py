"""Scores a trained model on a labelled file."""

import json
import sys
from pathlib import Path

from launch import inputs
from launch.cli import Command, Given
from shorttext_jax.errors import warn

_READING = ("format", "encoding", "sheet", "text_column", "label_column", "id_column")


def evaluate(given: Given) -> None:
    from shorttext_jax.data.load import load_labelled
    from shorttext_jax.model_folder import load_model

    model = load_model(Path(given["workdir"]))
    options = inputs.data_options(given, model.options)
    links = inputs.graph_sources(given, model.config)
    query, labels, warnings = load_labelled(given["data"], options, **links)
    warn(*warnings)
    print(json.dumps(model.evaluate(query, labels), indent=2))


COMMAND = Command(
    "evaluate",
    "Prints, as JSON, a model's metrics on every labelled row of --data.",
    {
        "Files": [inputs.SAVED_MODEL, *inputs.SOURCES],
        "Reading, by default as in training": inputs.options_as_trained(
            *_READING, "label_separator", "edge_columns", "interaction_columns"
        ),
    },
    evaluate,
)

if __name__ == "__main__":
    sys.exit(COMMAND.main())
