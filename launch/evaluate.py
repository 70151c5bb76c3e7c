"""Scores a trained model on a labelled file."""

import json
import sys
from pathlib import Path

from launch import inputs
from launch.cli import Command, Flag, Given
from shorttext_jax.errors import InputError, warn

_READING = ("format", "encoding", "sheet", "text_column", "label_column", "id_column")


def evaluate(given: Given) -> None:
    from shorttext_jax.data.load import load_labelled
    from shorttext_jax.files import write_text
    from shorttext_jax.outcome import Outcome
    from shorttext_jax.report.page import render_report

    output = Path(given["output"]) if given.get("output") else None
    if output and output.suffix.lower() not in (".html", ".htm"):
        if output.suffix and not output.is_dir():
            raise InputError(f"--output is for the report: name an .html file, not {output}.")
        output = output / "report.html"
    model, least = inputs.model_and_threshold(given)
    options = inputs.data_options(given, model.options)
    links = inputs.graph_sources(given, model.config)
    query, labels, warnings = load_labelled(given["data"], options, **links)
    warn(*warnings)
    outcome = Outcome.of("evaluation", model, query, labels)
    if output:
        write_text(output, render_report(model, [outcome], history=[]))
        print(f"Wrote the report to {output}.", file=sys.stderr)
    print(json.dumps(outcome.metrics | ({} if least is None else outcome.above(least)), indent=2))


COMMAND = Command(
    "evaluate",
    "Prints, as JSON, a model's metrics on every labelled row of --data.",
    {
        "Files": [inputs.SAVED_MODEL, *inputs.SOURCES],
        "What to report": [
            Flag("output", str, "Also write a report: an .html file, or a folder.", is_path=True),
            *inputs.THRESHOLDS,
        ],
        "Reading, by default as in training": inputs.options_as_trained(
            *_READING, "label_separator", "edge_columns", "interaction_columns"
        ),
    },
    evaluate,
)

if __name__ == "__main__":
    sys.exit(COMMAND.main())
