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
    if not given.get("int8"):
        return
    print(
        f"In 8 bits, {found['agreement']:.1%} of {found['rows']:,} rows keep their labels, and no "
        f"probability moves by more than {found['int8_difference']:.3f}."
    )
    if "accuracy" not in found:
        print("Those rows were made up. For the accuracy, name labelled rows with --data.")
        return
    print(f"Accuracy goes from {found['accuracy']:.1%} to {found['int8_accuracy']:.1%}.")
    if learnt := found["trained_rows"]:
        print(f"The student learnt {learnt:,} of those rows, which flatters both. See --data.")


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
