"""Shows why a trained model gives a text its label."""

import dataclasses
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from launch import inputs
from launch.cli import Command, Flag, Given
from shorttext_jax.util.errors import InputError, warn

if TYPE_CHECKING:
    from shorttext_jax.data.dataset import Query
    from shorttext_jax.inference.classifier import Classifier


def explain(given: Given) -> None:
    if bool(given.get("text")) == bool(given.get("data")):
        raise InputError("--text is required, or else --data and --id, but not both.")
    if given.get("cell") and given.get("data"):
        raise InputError("--cell goes with --text. A row of --data has its own cells.")
    for flag in ("data", "edges", "interactions"):
        if given.get(flag) and not given.get("id"):
            raise InputError(f"--{flag} goes by ids. Name the row to explain with --id.")
    from shorttext_jax.inference import explanation
    from shorttext_jax.runs.model_folder import load_model

    model = load_model(Path(given["workdir"]))
    query = _query(given, model)
    if query.ids and model.graph and not model.graph.connected(query).any():
        warn(
            f"Id {query.ids[0]!r} has no neighbours here, so it goes by its text. For a new row, "
            "pass the --data and --edges or --interactions that predict was given."
        )
    print(explanation.explain(model, query))


def _query(given: Given, model: "Classifier") -> "Query":
    """Returns the row to explain, joined to the graph through the other rows of `--data`."""
    import numpy as np

    from shorttext_jax.data.dataset import Query
    from shorttext_jax.data.links import read_links
    from shorttext_jax.data.load import load_query

    sources, name = inputs.graph_sources(given, model.config), given.get("id")
    options, row = inputs.data_options(given, model.options), 0
    if given.get("data"):
        query = load_query(
            given["data"], inputs.options_for(given, model, given["data"]), **sources
        )
        if not query.ids or name not in query.ids:
            raise InputError(f"{given['data']} has no id {name!r}. Check --id and --id_column.")
        row = query.ids.index(name)
    else:
        links = read_links(sources.get("edges"), sources.get("interactions"), options)
        query = Query([given["text"]], [name] if name else None, links, _cells(given, model))
    return model.scorer.placed(query, quiet=True).take(np.array([row]))


def _cells(given: Given, model: "Classifier") -> dict[str, list[str]]:
    """Returns the row's feature columns, as `--cell` gives them."""
    import pyarrow as pa

    from shorttext_jax.data.formats import feature_columns
    from shorttext_jax.data.tables import feature_cells, read_table

    typed = {
        name: [value] for name, _, value in (cell.partition("=") for cell in given.get("cell", ()))
    }
    wanted = [
        dataclasses.replace(column, advice=f"Pass --cell={column.name}=VALUE; it may be empty.")
        for column in feature_columns(model.options)
    ]
    row = pa.table({"text": [given["text"]]} | typed)
    found = feature_cells(read_table(row, wanted, model.options, "The row").columns)
    if len(typed) > len(found):
        names = model.options.feature_columns or "none"
        raise InputError(f"--cell names a column that the model does not read. It reads {names}.")
    return found


COMMAND = Command(
    "explain",
    "Prints a text's label, and the words, columns and neighbours that decided it.",
    {
        "What to explain": [
            inputs.SAVED_MODEL,
            Flag("text", str, "The text."),
            Flag("cell", list, "With --text: COLUMN=VALUE. Repeat it for each feature column."),
            Flag("data", str, "In place of --text: a file that has the row --id.", is_path=True),
            Flag("id", str, "The row's id, which --edges or --interactions may refer to."),
            *inputs.SOURCES[1:],
        ],
        "Reading, by default as in training": inputs.options_as_trained(*inputs.READING),
    },
    explain,
)

if __name__ == "__main__":
    sys.exit(COMMAND.main())
