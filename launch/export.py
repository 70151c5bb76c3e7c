"""Writes a student as ONNX."""

import sys

from launch import inputs
from launch.cli import Command, Flag, Given

_READING = inputs.options_as_trained(*inputs.READING[:-2], *inputs.LABELS)


def export(given: Given) -> None:
    from shorttext_jax.serving import onnx_export

    files = given["workdir"], given["output"]
    reading = {flag.name: given[flag.name] for flag in _READING if flag.name in given}
    found = onnx_export.export(
        *files, int8=given.get("int8", False), data=given.get("data"), **reading
    )
    print(f"Wrote {given['output']}, {found['megabytes']:.1f} MB.")
    start = "Before rounding to 8 bits, on" if given.get("int8") else "On"
    within = f"its probabilities are within {found['difference']:.1g} of predict's"
    print(f"{start} {found['checked']:,} texts, {within}.")
    if "accuracy" in found:
        print(
            f"On {found['rows']:,} rows, accuracy goes from {found['accuracy']:.1%} to "
            f"{found['int8_accuracy']:.1%}, and {found['agreement']:.1%} keep their labels."
        )
        if found["trained_rows"]:
            print(f"The student has learnt {found['trained_rows']:,} of them. --data names others.")
    elif "agreement" in found:
        print(
            f"Of {found['rows']:,} made-up texts, {found['agreement']:.1%} keep their labels. For "
            "the accuracy, name labelled rows with --data."
        )


COMMAND = Command(
    "export",
    "Writes a student as model.onnx, tokenizer.json and config.json, checked against predict.",
    {
        "Files": [
            Flag("workdir", str, "The folder of a student, from `distill`.", True, is_path=True),
            Flag("output", str, "The folder to write.", True, is_path=True),
            Flag("int8", bool, "Round to 8 bits, which is smaller and faster."),
            Flag("data", str, "Labelled rows to check on. [the run's held-out rows]", is_path=True),
        ],
        "Reading, by default as in training": _READING,
    },
    export,
)

if __name__ == "__main__":
    sys.exit(COMMAND.main())
