"""Writes the rows most worth a person's time: likely wrong labels, and rows to label next."""

import collections
import sys
from pathlib import Path

from launch import inputs
from launch.cli import Command, Flag, Given

_NEXT_STEP = (
    "Change the labels that are wrong or missing, and put an x in `checked` beside those that are"
    " right. Then give the file to train as --corrections."
)
_NOTHING_FOUND = "Informative and audit rows are drawn from the rows of --data that have no label."


def review(given: Given) -> None:
    from shorttext_jax.data import write
    from shorttext_jax.data.columns import counted, folded
    from shorttext_jax.data.corrections import corrected
    from shorttext_jax.data.load import links_of
    from shorttext_jax.data.review_format import REASONS, review_name
    from shorttext_jax.runs.earlier_corrections import earlier_corrections
    from shorttext_jax.runs.input_rows import InputRows
    from shorttext_jax.runs.model_folder import load_model
    from shorttext_jax.runs.review import Review, require_no_new_answers
    from shorttext_jax.runs.run_files import run_of
    from shorttext_jax.runs.training_rows import with_trained_rows
    from shorttext_jax.training.workspace import Workspace

    folder, output = Path(given["workdir"]), given["output"]
    inputs.check_output(given, output)
    write.check_extension(output)
    inputs.require_new(given, output)
    model = with_trained_rows(load_model(folder), folder)
    wanted = Review(model, given.get("rows", Review.rows), given.get("reason", ""))
    options = inputs.options_for(given, model, given["data"])
    sources = {"edges": "", "interactions": ""} | inputs.graph_sources(given, model.config)
    write.check_output(output, [given.get("corrections", "")])
    table = InputRows.read(given["data"], options, model.classes).table
    earlier = earlier_corrections(given["data"], folder)
    current = corrected(table, given.get("corrections") or None, options, model.classes, earlier)
    if current.kept:
        print(current.summary(), file=sys.stderr)
    require_no_new_answers(Path(output), current)
    workspace = Workspace()
    workspace.take_vectors(run_of(folder))
    links = links_of(current.table, options, **sources)
    found, _, classes = wanted.of(current.table, options, links, workspace, current)

    names = {folded(name): name for name in found.column_names}
    column = names.get(folded(review_name(options.label_column)))
    write.write_choices(found, output, column, classes, options.encoding)
    counts = collections.Counter(found["reason"].to_pylist())
    kinds = ", ".join(f"{counts[reason]:,} {reason}" for reason in REASONS)
    print(f"Wrote {counted(len(found), 'row')} to {output}: {kinds}.", file=sys.stderr)
    print(_NEXT_STEP if len(found) else _NOTHING_FOUND, file=sys.stderr)


COMMAND = Command(
    "review",
    "Writes the labelled rows of --data that are likely wrong, the unlabelled ones that would "
    f"teach the most, and random ones that measure the model. {_NEXT_STEP}",
    {
        "Files": [
            inputs.SAVED_MODEL,
            *inputs.SOURCES,
            Flag("corrections", str, "Reviews that the run has not taken yet.", is_path=True),
            Flag("output", str, "The file to write. An xlsx lists the classes.", True, True),
            Flag("overwrite", bool, "Replace that file, unless it holds new answers."),
        ],
        "What to write": [
            Flag("rows", int, "The most rows in all. [100]"),
            Flag("reason", str, "Keep one kind: likely_wrong, informative or audit."),
        ],
        "Reading, by default as in training": inputs.options_as_trained(
            *inputs.READING, *inputs.LABELS
        ),
    },
    review,
)

if __name__ == "__main__":
    sys.exit(COMMAND.main())
