"""Measures what a student loses by leaving out the words that only one or two rows have."""

import functools
from pathlib import Path
from unittest import mock

import shorttext_jax
from benchmarks.datasets import few_rows, part_rows
from benchmarks.harness import Bench, Result, percent, print_table
from shorttext_jax.encoders.choice import ENGLISH
from shorttext_jax.text import rare_words


def students_run(bench: Bench, encoder: str, folder: Path) -> Result:
    """Returns the test accuracy of two students of one teacher, with and without rare words."""
    rows, test = few_rows(bench, "banking77", "ten"), part_rows(bench, "banking77", "test")
    shorttext_jax.create("pacs_plus", encoder=encoder).fit(rows.text, rows.label).save(folder)
    result = {}
    for kept, least_rows in (("all", 1), ("common", rare_words.LEAST_ROWS)):
        with mock.patch.object(rare_words, "LEAST_ROWS", least_rows):
            student = shorttext_jax.create("student").distill(folder, rows.text, rows.label)
        result[kept] = student.score(test.text, test.label)
    return result


def main() -> None:
    bench, lines = Bench.from_command_line("rare_words", __doc__), []
    for encoder in (ENGLISH, "none"):
        if result := bench.cell(
            Path(encoder).name, functools.partial(students_run, bench, encoder)
        ):
            lines.append([encoder, percent(result["all"]), percent(result["common"])])
    print_table(["teacher's encoder", "every word", "without rare words"], lines)


if __name__ == "__main__":
    main()
