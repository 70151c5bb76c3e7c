"""A threshold that assures a precision: Learn then Test (Angelopoulos et al., 2021).

Each candidate threshold is the hypothesis that its precision is below the target, with an exact
binomial p-value. They are tested from the highest down by the fallback procedure: a rejection
passes its share of the risk on to the next, so the chance of any false rejection is `RISK`.
"""

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import special

Confidences = Float[np.ndarray, " labels"]
Correct = Bool[np.ndarray, " labels"]

RISK = 0.05

_GROWTH = 1.02  # of the labels given, from one candidate to the next
_EARLIER_STARTS, _EARLIER_SHARE = 3, 0.4


def precision_curve(
    confidences: Confidences, correct: Correct
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each distinct threshold from the highest down, how many labels reach it, and how rightly."""
    order = np.argsort(-confidences, kind="stable")
    last = np.flatnonzero(np.diff(confidences[order], append=-1))
    return confidences[order][last], last + 1, np.cumsum(correct[order])[last] / (last + 1)


def fewest_rows(precision: float) -> float:
    """How many labels, all of them right, it takes to assure `precision`."""
    return np.ceil(np.log(RISK) / np.log(max(precision, RISK))) if precision < 1 else np.inf


def assured_threshold(
    confidences: Confidences, correct: Correct, ranks: Int[np.ndarray, " labels"], precision: float
) -> float | None:
    """The lowest that passes, if any does. `ranks` is each label's place in its row, from 0."""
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
    risks = _starting_risks(
        sizes[tried], _p_values(sizes[tried], claimed[tried], precision), fewest
    )
    p_values = _p_values(sizes[tried], shares[tried], precision)
    found, risk = None, 0.0
    for threshold, p_value, own in zip(thresholds[tried], p_values, risks, strict=True):
        risk += own
        if risk and p_value <= risk:
            found = float(threshold)
        else:
            risk = 0.0
    return found


def _p_values(sizes: np.ndarray, shares: np.ndarray, precision: float) -> np.ndarray:
    """The binomial chance of so many right labels or more, at exactly that precision."""
    right = np.maximum(sizes * shares, 1e-9)
    return special.betainc(right, sizes - right + 1, precision)


def _starting_risks(sizes: np.ndarray, expected: np.ndarray, fewest: float) -> np.ndarray:
    """Testing starts where the probabilities promise the clearest pass, without a look at labels.

    In case they are too bold, it also starts at a half, a quarter and an eighth of those labels.
    """
    best = int(expected.argmin())
    halves = sizes[best] / 2.0 ** np.arange(1, _EARLIER_STARTS + 1)
    earlier = [int(np.argmax(sizes >= size)) for size in halves if size >= 2 * fewest]
    risks = np.zeros(len(sizes))
    np.add.at(risks, earlier, RISK * _EARLIER_SHARE / max(len(earlier), 1))
    risks[best] += RISK - risks.sum()
    return risks
