"""Scores a trained model on a labelled file."""

import dataclasses
import json
import sys
from pathlib import Path

from launch import inputs
from launch.cli import Command, Flag, Given
from shorttext_jax.util.errors import InputError, warn


def evaluate(given: Given) -> None:
    from shorttext_jax.data.columns import counted
    from shorttext_jax.data.load import load_labelled
    from shorttext_jax.inference.labeller import Choice
    from shorttext_jax.inference.outcome import Outcome
    from shorttext_jax.runs.earlier_corrections import corrected_labels
    from shorttext_jax.runs.report.page import render_report
    from shorttext_jax.runs.training_rows import with_trained_rows
    from shorttext_jax.util.files import write_text

    output = Path(given["output"]) if given.get("output") else None
    if output and output.suffix.lower() not in (".html", ".htm"):
        if output.suffix and not output.is_dir():
            raise InputError(f"--output is for the report: name an .html file, not {output}.")
        output = output / "report.html"
    if output:
        inputs.check_output(given, str(output))
    labeller = inputs.labeller(given, Choice.among(given))
    least, back_off = labeller.least, labeller.back_off
    model = with_trained_rows(labeller.model, Path(given["workdir"]))
    options = inputs.options_for(given, model, given["data"])
    options = dataclasses.replace(options, multi_label=options.multi_label or model.multi_label)
    links = inputs.graph_sources(given, model.config)
    query, labels, warnings = load_labelled(given["data"], options, model.classes, **links)
    warn(*warnings)
    labels = corrected_labels(labels, given["data"], options, model.classes, Path(given["workdir"]))
    trained = model.trained_on(query) & [row is not None for row in labels]
    labels = [None if seen else row for row, seen in zip(labels, trained, strict=True)]
    left_out = {"trained_rows_left_out": count} if (count := int(trained.sum())) else {}
    if all(row is None for row in labels):
        raise InputError(
            f"The model trained on all {count:,} labelled rows of {given['data']}, so they cannot "
            "score it. Give rows that it has not seen. The run's metrics.json scores these."
        )
    if count:
        print(f"Left out {counted(count, 'row')} that the model trained on.", file=sys.stderr)
    outcome = Outcome.of("evaluation", model, query, labels)
    if output:
        write_text(output, render_report(model, [outcome], history=[]))
        print(f"Wrote the report to {output}.", file=sys.stderr)
    if back_off:
        above = back_off.measure(query, labels)
    else:
        above = {} if least is None else outcome.above(least)
    print(json.dumps(outcome.metrics | left_out | above, indent=2))


COMMAND = Command(
    "evaluate",
    "Prints a model's metrics as JSON, on the labelled rows of --data that it did not train on.",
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
