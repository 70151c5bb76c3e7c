"""Teaches a small model that predicts quickly, from any trained one."""

import dataclasses
import sys

from launch import inputs, train
from launch.cli import Command, Flag, flags_of
from shorttext_jax.student.config import StudentConfig

COMMAND = Command(
    "distill",
    "Trains a student on --teacher's probabilities for --data's texts, pieces of its contexts and "
    "its unlabelled rows. The teacher's validation and test rows stay held out.",
    {
        "Run": [
            dataclasses.replace(train.TEACHER, required=True),
            inputs.SOURCES[0],
            inputs.CORRECTIONS,
            *inputs.HELD_OUT,
            Flag("model", str, "Always student."),
            *train.RUN,
        ],
        "Reading, by default as the teacher did": inputs.options_as_trained(
            *(flag.name for flag in inputs.OPTIONS)
        ),
        "Student": flags_of(dataclasses.fields(StudentConfig)),
    },
    train.train,
)

if __name__ == "__main__":
    sys.exit(COMMAND.main())
