"""Scores a trained model on a labelled file, or checks an unlabelled one for drift."""

import dataclasses
import json
import sys
from pathlib import Path

from launch import inputs
from launch.cli import Command, Flag, Given
from launch.printing import estimate_lines
from shorttext_jax.util.errors import InputError, warn


def evaluate(given: Given) -> None:
    from shorttext_jax.data.load import load_labelled
    from shorttext_jax.inference.labeller import Choice
    from shorttext_jax.runs.assessment import Assessment
    from shorttext_jax.runs.earlier_corrections import corrected_labels
    from shorttext_jax.runs.training_rows import with_trained_rows
    from shorttext_jax.util.files import write_text

    output = Path(given["output"]) if given.get("output") else None
    if output and output.suffix.lower() not in (".html", ".htm"):
        if output.suffix and not output.is_dir():
            raise InputError(f"--output is for the report: name an .html file, not {output}.")
        output = output / "report.html"
    if output:
        inputs.check_output(given, str(output))
    folder, choice = Path(given["workdir"]), Choice.among(given)
    model = with_trained_rows(inputs.labeller(given, Choice()).model, folder)
    options = inputs.options_for(given, model, given["data"])
    options = dataclasses.replace(options, multi_label=options.multi_label or model.multi_label)
    links = inputs.graph_sources(given, model.config)
    names_labels = any(map(given.get, inputs.LABELS[:3]))
    query, labels, warnings = load_labelled(
        given["data"], options, model.classes, needs_labels=names_labels, **links
    )
    warn(*warnings)
    labels = corrected_labels(labels, given["data"], options, model.classes, folder)
    found = Assessment.of(model, folder, query, labels, given["data"], choice)
    if output:
        write_text(output, found.html())
        print(f"Wrote the report to {output}.", file=sys.stderr)
    lines = [*found.notes(), *estimate_lines(found.metrics), *found.verdict()]
    print(*lines, sep="\n", file=sys.stderr)
    print(json.dumps(found.metrics, indent=2))


COMMAND = Command(
    "evaluate",
    "Prints a model's metrics as JSON, on the labelled rows of --data that are new to it.\n"
    "Given unlabelled rows, it says whether they have drifted from the training rows.",
    {
        "Files": [inputs.SAVED_MODEL, *inputs.SOURCES],
        "What to report": [
            Flag("output", str, "Also write a report: an .html file, or a folder.", is_path=True),
            *inputs.THRESHOLDS,
        ],
        "Reading, by default as in training": inputs.options_as_trained(
            *inputs.READING, *inputs.LABELS
        ),
    },
    evaluate,
)

if __name__ == "__main__":
    sys.exit(COMMAND.main())
