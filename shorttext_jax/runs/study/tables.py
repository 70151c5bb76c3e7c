"""Writes a study's results as CSV, Markdown and LaTeX."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from shorttext_jax.data.write import write_table
from shorttext_jax.evaluation.names import METRIC_NAMES, STUDY_FIGURES
from shorttext_jax.runs.study.summary import Cell, Summary
from shorttext_jax.runs.study.trial import Values, named
from shorttext_jax.util.errors import InputError
from shorttext_jax.util.files import write_text

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {sign: f"${sign}$" for sign in "<>|"} | {"±": r"$\pm$", "λ": r"$\lambda$"}
_LATEX |= {sign: f"\\{sign}" for sign in "&%$#_{}"} | {"[": "{[}", "]": "{]}"}


class TextTable(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def markdown(self) -> str:
        lines = [map(_markdown, line) for line in (self.header, *self.rows)]
        lines.insert(1, map(str, ["---"] * len(self.header)))
        return "".join(f"| {' | '.join(line)} |\n" for line in lines)

    def latex(self) -> str:
        header, *rows = (
            " & ".join(cell.translate(str.maketrans(_LATEX)) for cell in line) + r" \\"
            for line in (self.header, *self.rows)
        )
        begin = r"\begin{tabular}{l" + "r" * (len(self.header) - 1) + "}"
        return "\n".join(
            [begin, r"\hline", header, r"\hline", *rows, r"\hline", "\\end{tabular}\n"]
        )


def require_own_results(folder: Path, plots: list[str]) -> None:
    """Refuses a folder that has files named like a study's, unless a study wrote them."""
    names = ["results.md", "results.tex", "results.csv", "runs.csv"]
    names += [f"{plot}.{suffix}" for plot in plots for suffix in ("png", "pdf", "md")]
    if not (present := [name for name in names if (folder / name).exists()]):
        return
    with contextlib.suppress(OSError), (folder / "runs.csv").open("rb") as runs:
        if {b"status", b"repeat", b"folder"} <= set(runs.readline(1 << 16).strip().split(b",")):
            return
    raise InputError(
        f"{folder} is not a study's folder, yet it holds {present[0]}, which a study would "
        "replace. Move that away, or choose another --workdir."
    )


def write_results(summary: Summary, figures: list[str], folder: Path) -> str:
    """Writes every table, and returns the Markdown. The first figure's table has the p-values."""
    tables = [_table(summary, figure, with_p=figure == figures[0]) for figure in figures]
    if any(trial.place.tuned for trial in summary.trials):
        tables.append(_chosen(summary))
    markdown = "\n".join(table.markdown() for table in tables)
    for name, lines in {"runs": _runs(summary), "results": _cells(summary, figures)}.items():
        write_table(pa.Table.from_pylist(list(lines)), str(folder / f"{name}.csv"))
    write_text(folder / "results.md", markdown)
    write_text(folder / "results.tex", "\n".join(table.latex() for table in tables))
    return markdown


def _markdown(text: str) -> str:
    # An underscore inside a word, and a "<" before a space, mean nothing to Markdown.
    return re.sub(r"[\\`*\[\]|&$~]|<(?! )|\b_|_\b", r"\\\g<0>", " ".join(text.split()))


def _table(summary: Summary, figure: str, *, with_p: bool) -> TextTable:
    def shown(value: float) -> str:
        if figure in METRIC_NAMES:
            return f"{100 * value:.1f}"
        return f"{value:.3f}" if figure == "validation_loss" else f"{value:,.0f}"

    def text(row: str, column: Values) -> str:
        cell = summary.cells[row, column]
        if (mean := cell.mean(figure)) is None:
            return "n/a" if cell.finished else cell.planned[0].status
        spread, p = cell.spread(figure), summary.p_value(row, column, figure) if with_p else None
        if figure == "parameters":
            spread = spread or None  # a count that no seed changes has no spread to show
        found = shown(mean) + ("" if spread is None else f" ± {shown(spread)}")
        if len(cell.finished) < len(cell.planned):
            found += f", {len(cell.finished)} of {len(cell.planned)} runs"
        return found if p is None else f"{found} ({'p < 0.001' if p < 0.001 else f'p {p:.3f}'})"

    title = STUDY_FIGURES[figure]
    if with_p and any(summary.p_value(*cell, figure) is not None for cell in summary.cells):
        title += f"; p against {summary.reference}"
    rows = [[row, *(text(row, column) for column in summary.columns)] for row in summary.rows]
    return TextTable([title, *(summary.title(c) or "test rows" for c in summary.columns)], rows)


def _chosen(summary: Summary) -> TextTable:
    """Returns the table of the tuned values that each cell chose."""
    rows = [
        [row, *(_tuned(summary.cells[row, column]) for column in summary.columns)]
        for row in summary.rows
    ]
    header = ["chosen on validation rows", *(summary.title(c) or "value" for c in summary.columns)]
    return TextTable(header, [row for row in rows if any(row[1:])])


def _tuned(cell: Cell) -> str:
    return named(cell.finished[0].place.tuned) if cell.finished else ""


def _cells(summary: Summary, figures: list[str]) -> Iterator[dict[str, object]]:
    """Yields the lines of `results.csv`."""
    for (row, column), cell in summary.cells.items():
        for figure in figures:
            yield {
                "row": row,
                **dict(column),
                "tuned": _tuned(cell),
                "figure": figure,
                "runs": len(cell.values(figure)),
                "mean": cell.mean(figure),
                "standard_deviation": cell.spread(figure),
                "p_value": summary.p_value(row, column, figure),
            }


def _runs(summary: Summary) -> Iterator[dict[str, object]]:
    """Yields the lines of `runs.csv`."""
    for trial in summary.trials:
        place = trial.place
        yield {
            "row": place.row,
            **dict(place.column),
            "tuned": named(place.tuned),
            "repeat": place.repeat,
            "status": trial.status,
            "validation": trial.validation if trial.figures else None,
            **{name: trial.figures.get(name) for name in STUDY_FIGURES},
            "folder": str(trial.folder or ""),
            "error": trial.error,
        }
