"""Draws a study's results."""

import collections
import contextlib
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.figure import Figure

from shorttext_jax.evaluation.names import METRIC_NAMES, STUDY_FIGURES
from shorttext_jax.runs.study.summary import Cell, Summary
from shorttext_jax.runs.study.trial import Values, named
from shorttext_jax.util.files import replacing

_STYLE: Any = {
    "text.parse_math": False,  # names and texts are the user's
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
# Each letter is drawn in the first of these that is installed and has it.
_FONTS = (
    "DejaVu Sans, Noto Sans CJK SC, Noto Sans CJK JP, Noto Sans Thai, Noto Sans Devanagari, "
    "Arial Unicode MS, Microsoft YaHei, Malgun Gothic, Nirmala UI, Leelawadee UI"
)


@contextlib.contextmanager
def panels(path: Path, count: int, across: int = 3, height: float = 3.2) -> Iterator[list[Any]]:
    """Yields `count` axes to draw on, and then saves the picture as PNG and as PDF."""
    across = min(max(count, 1), across)
    down = -(-max(count, 1) // across)
    fonts = [name for name in _FONTS.split(", ") if name in font_manager.get_font_names()]
    with matplotlib.rc_context(_STYLE | {"font.family": fonts}):
        figure = Figure((4.4 * across, height * down), layout="constrained")
        yield [figure.add_subplot(down, across, number + 1) for number in range(count)]
        for suffix in (".png", ".pdf"):
            with replacing(path.with_suffix(suffix)) as scratch:
                figure.savefig(scratch, dpi=130)


def bars(summary: Summary, figures: list[str], folder: Path) -> None:
    """Draws the first figure as a bar for each row, in a panel for each column."""
    height = max(2.4, 0.9 + 0.25 * len(summary.rows))
    with panels(folder / "bars", len(summary.columns), height=height) as found:
        for axes, column in zip(found, summary.columns, strict=True):
            means, spreads = _points(
                [summary.cells[row, column] for row in summary.rows], figures[0]
            )
            colours = ["C1" if row == summary.reference else "C0" for row in summary.rows]
            axes.barh(summary.rows, np.nan_to_num(means), xerr=spreads, color=colours)
            axes.set(title=named(column), xlabel=_label(figures[0]))
            axes.invert_yaxis()


def lines(summary: Summary, figures: list[str], folder: Path) -> None:
    """Draws each figure against the values of the last `--vary`."""
    draw = _lines_along_rows if len(summary.columns) == 1 else _lines_along_columns
    draw(summary, figures, folder)


def _lines_along_columns(summary: Summary, figures: list[str], folder: Path) -> None:
    groups = collections.defaultdict[Values, list[Values]](list)
    for column in summary.columns:
        groups[column[:-1]].append(column)
    shown = [(figure, rest, columns) for rest, columns in groups.items() for figure in figures]
    with panels(folder / "lines", len(shown), max(len(figures), 2)) as found:
        for axes, (figure, rest, columns) in zip(found, shown, strict=True):
            places = _numbers([column[-1][1] for column in columns])
            for row in summary.rows:
                means, spreads = _points([summary.cells[row, column] for column in columns], figure)
                axes.errorbar(places, means, spreads, marker="o", markersize=4, label=row)
            axes.set(title=named(rest), xlabel=columns[0][-1][0], ylabel=_label(figure))
            axes.legend()


def _lines_along_rows(summary: Summary, figures: list[str], folder: Path) -> None:
    shown = list(itertools.product(dict.fromkeys(summary.cases.values()), figures))
    with panels(folder / "lines", len(shown), max(len(figures), 2)) as found:
        for axes, (case, figure) in zip(found, shown, strict=True):
            rows = [row for row in summary.rows if summary.cases[row] == case]
            points = _points([summary.cells[row, summary.columns[0]] for row in rows], figure)
            places = _numbers([row.removeprefix(case).strip() for row in rows])
            axes.errorbar(places, *points, marker="o", markersize=4)
            axes.set(xlabel=case, ylabel=_label(figure))


def gains(summary: Summary, figures: list[str], folder: Path) -> None:
    """Draws the first row minus the second, the third minus the fourth and so on, by column."""
    places = _numbers([summary.title(column).rpartition(" ")[2] for column in summary.columns])
    with panels(folder / "gains", len(figures)) as found:
        for axes, figure in zip(found, figures, strict=True):
            for pair in zip(summary.rows[::2], summary.rows[1::2], strict=False):
                cells = ([summary.cells[row, column] for column in summary.columns] for row in pair)
                first, second = (_points(row_cells, figure)[0] for row_cells in cells)
                axes.plot(places, first - second, marker="o", label=" − ".join(pair))
            axes.axhline(0, color="grey", linewidth=0.8)
            varied = summary.columns[0][-1][0] if summary.columns[0] else ""
            axes.set(xlabel=varied, ylabel=f"gain in {_label(figure)}")
            if len(summary.rows) > 1:
                axes.legend()


def _numbers(values: list[str]) -> list[str] | list[float]:
    """Returns the values as numbers if they all are, so that an axis spaces them to scale."""
    try:
        return list(map(float, values))
    except ValueError:
        return values


def curves(summary: Summary, figures: list[str], folder: Path) -> None:
    """Draws the first seed's loss by epoch, in a panel for each case and column."""
    shown = [
        (c, column) for c in dict.fromkeys(summary.cases.values()) for column in summary.columns
    ]
    with panels(folder / "curves", len(shown)) as found:
        for axes, (case, column) in zip(found, shown, strict=True):
            rows = [row for row in summary.rows if summary.cases[row] == case]
            for number, row in enumerate(rows):
                trials = summary.cells[row, column].finished
                history = trials[0].history if trials else []
                last = [record for record in history if record["stage"] == history[-1]["stage"]]
                for name, style, label in (
                    ("validation_loss", "-", row if last else f"{row}: no epochs"),
                    ("class_loss", ":", None),
                ):
                    losses = [record.get(name, np.nan) for record in last]
                    axes.plot(
                        range(1, len(last) + 1), losses, f"C{number % 10}{style}", label=label
                    )
            axes.set(
                title=named(column), xlabel="epoch", ylabel="validation loss; dotted: training"
            )
            axes.locator_params(axis="x", integer=True)
            axes.legend()


def _points(cells: list[Cell], figure: str) -> tuple[np.ndarray, np.ndarray]:
    """Returns the cells' means and standard deviations, with metrics as percentages."""
    scale = 100 if figure in METRIC_NAMES else 1
    means = np.array([cell.mean(figure) for cell in cells], float)
    return scale * means, scale * np.array([cell.spread(figure) or 0 for cell in cells], float)


def _label(figure: str) -> str:
    return STUDY_FIGURES[figure] + (", %" if figure in METRIC_NAMES else "")
