"""Shows why a trained model gives a text its label."""

import sys
from pathlib import Path

from launch import inputs
from launch.cli import Command, Flag, Given
from shorttext_jax.errors import InputError


def explain(given: Given) -> None:
    from shorttext_jax import explanation
    from shorttext_jax.data.dataset import Query
    from shorttext_jax.data.links import read_links
    from shorttext_jax.model_folder import load_model

    model = load_model(Path(given["workdir"]))
    sources, name = inputs.graph_sources(given, model.config), given.get("id")
    if sources and not name:
        raise InputError(f"--{min(sources)} joins ids. Give the text one with --id.")
    options = inputs.data_options(given, model.options)
    links = read_links(sources.get("edges"), sources.get("interactions"), options)
    query = Query([given["text"]], [name] if name else None, links)
    print(explanation.explain(model, query))


COMMAND = Command(
    "explain",
    "Prints a text's label, the words that decided, the generated context and the neighbours.",
    {
        "Text": [inputs.SAVED_MODEL, Flag("text", str, "The text to explain.", required=True)],
        "Graph": [
            Flag("id", str, "The text's id: a known row, or a new one that the files below join."),
            *inputs.SOURCES[1:],
            *inputs.options_as_trained("encoding", "edge_columns", "interaction_columns"),
        ],
    },
    explain,
)

if __name__ == "__main__":
    sys.exit(COMMAND.main())
