"""Keeps the estimate from each round of labelling, and says whether the last round helped."""

import contextlib
import dataclasses
import json
from pathlib import Path
from typing import Self

from shorttext_jax.data.dataset import Dataset
from shorttext_jax.inference.estimate import Estimate
from shorttext_jax.runs.run_files import ROUNDS
from shorttext_jax.util.digest import digest

# Two rounds share most of their evidence, so their difference is about this much of an interval.
_NOISE_SHARE = 0.25
_WIDEST_TO_STOP = 0.15  # Within a wider interval, a real gain would go unseen.
_LEAST_GROWTH, _TELLING_GROWTH = 1.1, 1.5  # Of the number of labels.


@dataclasses.dataclass(frozen=True)
class Round:
    labelled_rows: int
    accuracy: float | None
    low: float | None
    high: float | None
    texts: str  # Digests, which tell another round on the same rows from a run on other rows.
    labels: str

    @classmethod
    def of(cls, data: Dataset, estimate: Estimate | None) -> Self:
        accuracy, low, high = dataclasses.astuple(estimate) if estimate else (None, None, None)
        texts, labels = digest(data.texts)[:12], digest(data.labels, data.classes)[:12]
        return cls(data.labelled_count, accuracy, low, high, texts, labels)


def read_rounds(folder: Path) -> list[Round]:
    """Returns the rounds of the run in `folder`. They only inform, so a damaged file gives none."""
    with contextlib.suppress(OSError, ValueError, TypeError):
        return [Round(**json.loads(line)) for line in (folder / ROUNDS).read_bytes().splitlines()]
    return []


def rounds_text(rounds: list[Round]) -> str:
    return "".join(json.dumps(vars(each)) + "\n" for each in rounds)


def followed_by(earlier: list[Round], latest: Round, *, continues: bool) -> list[Round]:
    """Adds the latest round. A run on other texts starts anew, unless it `continues` this one."""
    if not (earlier and (continues or earlier[-1].texts == latest.texts)):
        return [latest]
    is_repeat = (earlier[-1].texts, earlier[-1].labels) == (latest.texts, latest.labels)
    # The labelling page trains after every few labels, and such small steps would only show noise.
    sizes = [each.labelled_rows for each in earlier[-2:]]
    is_small = sizes[0] < sizes[-1] < _LEAST_GROWTH * sizes[0]
    return [*earlier[: len(earlier) - (is_repeat or is_small)], latest]


def progress(rounds: list[Round]) -> str:
    """Returns sentences on what the last round did, or nothing if there is none to compare with."""
    if len(rounds) < 2:
        return ""
    before, after = rounds[-2:]
    if before.accuracy is None or after.accuracy is None:
        return ""
    gain, noise, change = _change(before, after)
    if gain > noise:
        return f"The last round helped: {change}. Another is likely to help too."
    if gain < -noise:
        return f"The last round did not help: {change}. Check its labels for mistakes."
    return (
        f"The last round made no clear difference: {change}, which may be chance. If the next"
        " round shows no gain either, you can stop."
    )


def outlook(rounds: list[Round]) -> str:
    """Returns whether more labels still help, going by the last third of the labels."""
    known = [each for each in rounds if each.accuracy is not None]
    earlier = [e for e in known if _TELLING_GROWTH * e.labelled_rows <= known[-1].labelled_rows]
    if not earlier:
        return "It is too early to say whether more labels help. They nearly always do at first."
    gain, noise, change = _change(earlier[-1], known[-1])
    if gain > noise:
        return f"More labels are likely to help: {change}."
    if (known[-1].high or 0) - (known[-1].low or 0) > _WIDEST_TO_STOP:
        return "Too few random rows have been labelled to tell whether more labels still help."
    return f"The latest labels made no clear gain: {change}. If that stays so, you can stop."


def _change(before: Round, after: Round) -> tuple[float, float, str]:
    """Returns the estimate's gain, how large chance may make that, and both rounds in words."""
    widest = max((each.high or 0) - (each.low or 0) for each in (before, after))
    change = (
        f"the estimate went from {before.accuracy:.1%} with {before.labelled_rows:,} labels to"
        f" {after.accuracy:.1%} with {after.labelled_rows:,}"
    )
    return (after.accuracy or 0) - (before.accuracy or 0), _NOISE_SHARE * widest, change
