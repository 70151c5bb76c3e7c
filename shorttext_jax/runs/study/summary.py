"""Gathers a study's trials into cells, each with a mean, a spread and a paired test."""

import collections
import dataclasses
import statistics

from scipy import stats

from shorttext_jax.runs.study.trial import Place, Trial, Values, named


@dataclasses.dataclass(frozen=True)
class Cell:
    """Holds the trials of one row and column of a table: one for each seed and fold."""

    planned: list[Trial]

    @property
    def finished(self) -> list[Trial]:
        return [trial for trial in self.planned if trial.status == "finished"]

    def values(self, figure: str) -> dict[str, float]:
        """Returns each finished trial's value of the figure, by its seed and fold."""
        having = (trial for trial in self.finished if figure in trial.figures)
        return {trial.place.repeat: trial.figures[figure] for trial in having}

    def mean(self, figure: str) -> float | None:
        return statistics.mean(found.values()) if (found := self.values(figure)) else None

    def spread(self, figure: str) -> float | None:
        """Returns the sample standard deviation, or None for fewer than two values."""
        return statistics.stdev(found.values()) if len(found := self.values(figure)) > 1 else None

    def p_value(self, figure: str, other: "Cell") -> float | None:
        """Returns the two-sided p-value for no difference from `other`, if there is a test.

        The test is a paired t-test over seeds and folds. For the accuracy of a single run, it is
        McNemar's exact test over the test rows.
        """
        ours, theirs = self.values(figure), other.values(figure)
        gaps = [ours[repeat] - theirs[repeat] for repeat in ours if repeat in theirs]
        if len(gaps) > 1:
            if max(gaps) - min(gaps) < 1e-12:  # t has no value
                return None if gaps[0] else 1.0
            return float(stats.ttest_1samp(gaps, 0).pvalue)
        if figure != "accuracy" or not gaps:
            return None
        (repeat,) = ours.keys() & theirs.keys()
        first, second = (
            next(trial for trial in cell.finished if trial.place.repeat == repeat)
            for cell in (self, other)
        )
        if first.test_rows != second.test_rows:
            return None
        wins = [a == "1" for a, b in zip(first.right, second.right, strict=True) if a != b]
        return float(stats.binomtest(sum(wins), len(wins)).pvalue) if wins else 1.0


class Summary:
    def __init__(self, trials: list[Trial], reference: str = "") -> None:
        """Fills each cell with its best tuned values. The `reference` row defaults to the first."""
        self.trials = trials
        self.cases = {trial.place.row: trial.place.case for trial in trials}
        self.rows = list(self.cases)
        self.columns = list(dict.fromkeys(trial.place.column for trial in trials))
        self.reference = reference or self.rows[0]
        candidates = collections.defaultdict[tuple[str, Values], dict[Values, list[Trial]]](dict)
        for trial in trials:
            place = trial.place
            candidates[place.row, place.column].setdefault(place.tuned, []).append(trial)
        self.cells = {
            key: max(map(Cell, found.values()), key=_merit) for key, found in candidates.items()
        }

    def title(self, column: Values) -> str:
        """Returns a column's heading. Among several columns, it omits the values that all share."""
        common = set(column).intersection(*self.columns) if len(self.columns) > 1 else set()
        return named(tuple(pair for pair in column if pair not in common))

    def has_chosen(self, place: Place) -> bool:
        """Tells whether a run has the tuned values that did best in its cell."""
        return place.tuned == self.cells[place.row, place.column].planned[0].place.tuned

    def p_value(self, row: str, column: Values, figure: str) -> float | None:
        if row == self.reference:
            return None
        return self.cells[row, column].p_value(figure, self.cells[self.reference, column])


def _merit(cell: Cell) -> tuple[int, float]:
    """Ranks tuned values by their finished runs, and then by validation score, never by test."""
    return len(cell.finished), sum(trial.validation for trial in cell.finished)
