"""A study's trials gathered into cells, each with its mean, its spread and a paired test."""

import collections
import dataclasses
import statistics

from scipy import stats

from shorttext_jax.runs.study.trial import Place, Trial, Values, named


@dataclasses.dataclass(frozen=True)
class Cell:
    """A row in a column, over its seeds and folds."""

    planned: list[Trial]

    @property
    def finished(self) -> list[Trial]:
        return [trial for trial in self.planned if trial.status == "finished"]

    def values(self, figure: str) -> dict[str, float]:
        """By seed and fold."""
        having = (trial for trial in self.finished if figure in trial.figures)
        return {trial.place.repeat: trial.figures[figure] for trial in having}

    def mean(self, figure: str) -> float | None:
        return statistics.mean(found.values()) if (found := self.values(figure)) else None

    def spread(self, figure: str) -> float | None:
        """The sample standard deviation."""
        return statistics.stdev(found.values()) if len(found := self.values(figure)) > 1 else None

    def p_value(self, figure: str, other: "Cell") -> float | None:
        """Two-sided, for no difference from `other`.

        It is a paired t-test over seeds and folds or, for one run's accuracy, McNemar's exact test
        over the test rows.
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
        """Every row is tested against `reference`, or else against the first."""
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
        """Without what every column has, unless there is just one."""
        common = set(column).intersection(*self.columns) if len(self.columns) > 1 else set()
        return named(tuple(pair for pair in column if pair not in common))

    def has_chosen(self, place: Place) -> bool:
        """Whether its tuned values are the best of its cell."""
        return place.tuned == self.cells[place.row, place.column].planned[0].place.tuned

    def p_value(self, row: str, column: Values, figure: str) -> float | None:
        if row == self.reference:
            return None
        return self.cells[row, column].p_value(figure, self.cells[self.reference, column])


def _merit(cell: Cell) -> tuple[int, float]:
    """Test rows have no say in tuning."""
    return len(cell.finished), sum(trial.validation for trial in cell.finished)
