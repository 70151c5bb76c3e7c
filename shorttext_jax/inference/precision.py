"""Finds a threshold that assures a precision, by Learn then Test (Angelopoulos et al., 2021).

Each candidate threshold is the hypothesis that its precision is below the target, with an exact
binomial p-value. They are tested from the highest down by the fallback procedure: a rejection
passes its share of the risk on to the next, so the chance of any false rejection is `RISK`.
"""

import math
from collections.abc import Callable

import numpy as np
from jaxtyping import Bool, Float, Int, Real
from scipy import special

from shorttext_jax.util.errors import InputError

Confidences = Float[np.ndarray, " labels"]
Correct = Bool[np.ndarray, " labels"]

RISK = 0.05
MORE_ROWS = (
    "To get more rows to judge by, label those that `review --reason=audit` draws from unlabelled"
    " data, and train again. For a student, do that with its teacher."
)

_GROWTH = 1.02  # each candidate threshold gives this many times the labels of the last
_EARLIER_STARTS, _EARLIER_SHARE = 3, 0.4


def precision_curve(
    confidences: Confidences, correct: Correct
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the thresholds, highest first, and the count and precision of the labels at each."""
    order = np.argsort(-confidences, kind="stable")
    last = np.flatnonzero(np.diff(confidences[order], append=-1))
    return confidences[order][last], last + 1, np.cumsum(correct[order])[last] / (last + 1)


def rounded_up(threshold: float) -> float:
    """Returns a threshold that is short to type, and that keeps its promise.

    It has four decimal places, or more if it is very near to 1.
    """
    places = max(4, 2 + math.ceil(-math.log10(max(1 - threshold, 1e-13))))
    return math.ceil(10**places * threshold) / 10**places


def fewest_rows(precision: float) -> float:
    """Returns how many labels, all of them right, it takes to assure `precision`."""
    return np.ceil(np.log(RISK) / np.log(max(precision, RISK))) if precision < 1 else np.inf


def assured_threshold(
    confidences: Confidences, correct: Correct, ranks: Int[np.ndarray, " labels"], precision: float
) -> float | None:
    """Returns the lowest threshold that assures `precision`, or None if none does.

    `ranks` is each label's place in its row, from 0.
    """
    thresholds, counts, shares = precision_curve(confidences, correct)
    order = np.argsort(-confidences, kind="stable")
    claimed = np.cumsum(confidences[order])[counts - 1] / counts
    # A row's labels may be right or wrong together, so they count as Kish's effective number.
    sizes = counts**2 / np.cumsum(2 * ranks[order] + 1)[counts - 1]
    if precision <= 0 or (fewest := fewest_rows(precision)) > sizes.max():
        return float(thresholds[-1]) if precision <= 0 else None

    first = int(np.argmax(sizes >= fewest))
    steps = np.arange(np.log(counts[-1] / counts[first]) / np.log(_GROWTH))
    tried = np.searchsorted(counts, np.append(counts[first] * _GROWTH**steps, counts[-1]))
    tried = np.unique(tried.clip(max=len(counts) - 1))
    return lowest_passing(thresholds[tried], sizes[tried], shares[tried], claimed[tried], precision)


def lowest_passing(
    thresholds: Float[np.ndarray, " candidates"],
    sizes: Real[np.ndarray, " candidates"],
    shares: Float[np.ndarray, " candidates"],
    claimed: Float[np.ndarray, " candidates"],
    precision: float,
) -> float | None:
    """Tests the `thresholds` from the highest down, and returns the lowest that passes.

    The labels that reach a threshold count as `sizes` independent trials. `shares` of them are
    right, and their mean probability is `claimed`.
    """
    risks = _starting_risks(sizes, claimed, precision)
    p_values = _p_values(sizes, shares, precision)
    found, risk = None, 0.0
    for threshold, p_value, starting_risk in zip(thresholds, p_values, risks, strict=True):
        risk += starting_risk
        if risk and p_value <= risk:
            found = float(threshold)
        else:
            risk = 0.0
    return found


def required_threshold(test: Callable[[float], float | None], precision: float, rows: int) -> float:
    """Returns the threshold that `test` finds, or raises an error that says what can be assured."""
    if not rows:
        raise InputError(
            "--target_precision needs validation rows or audit rows, and this model has none. Use "
            f"--threshold. {MORE_ROWS}"
        )
    if (threshold := test(precision)) is not None:
        return threshold
    lower = (percent / 100 for percent in range(math.ceil(100 * precision) - 1, -1, -1))
    most = next(share for share in lower if test(share) is not None)
    needed = f"{fewest_rows(precision):,.0f}" if precision < 1 else "endlessly many"
    raise InputError(
        f"No threshold assures a precision of {precision:.1%} on the {rows:,} held-out rows; the "
        f"most is {most:.0%}. It takes at least {needed} rows that the model is sure of and gets "
        "right, and more for each mistake among them. Ask for less, or set --threshold. "
        + MORE_ROWS
    )


def _p_values(sizes: np.ndarray, shares: np.ndarray, precision: float) -> np.ndarray:
    """Returns the binomial chance of so many right labels or more, at exactly that precision."""
    right = np.maximum(sizes * shares, 1e-9)
    return special.betainc(right, sizes - right + 1, precision)


def _starting_risks(sizes: np.ndarray, claimed: np.ndarray, precision: float) -> np.ndarray:
    """Shares `RISK` among the candidates at which testing starts, without looking at labels.

    Most of it goes to the candidate that is likeliest to pass, by its probabilities. In case those
    are overconfident, the rest goes to candidates with a half, a quarter and an eighth as many
    labels.
    """
    # Errors are whole numbers, so the best size is one that just allows another error.
    whole, fewest = sizes.astype(int), fewest_rows(precision)
    allowed = np.floor(special.bdtrik(RISK, whole, 1 - precision)).astype(int)
    chances = special.bdtr(allowed, whole, 1 - claimed.clip(max=1))
    is_likeliest = chances >= chances.max() - 0.01
    best = int(np.where(is_likeliest, _p_values(sizes, claimed, precision), np.inf).argmin())
    halves = sizes[best] / 2.0 ** np.arange(1, _EARLIER_STARTS + 1)
    earlier = [int(np.argmax(sizes >= size)) for size in halves if size >= 2 * fewest]
    risks = np.zeros(len(sizes))
    np.add.at(risks, earlier, RISK * _EARLIER_SHARE / max(len(earlier), 1))
    risks[best] += RISK - risks.sum()
    return risks
