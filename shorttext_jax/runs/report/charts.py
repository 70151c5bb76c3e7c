"""Draws the report's charts as SVG data URLs. No text from the user's data enters them."""

import base64
import io
from typing import Any

import numpy as np

from shorttext_jax.inference.calibration import reliability
from shorttext_jax.inference.precision import Confidences, Correct, precision_curve

_INK, _SECOND, _GREY = "#1f5fa8", "#c2571a", "#8a8f98"
_CURVE_POINTS = 400


def learning_curves(records: list[dict[str, Any]]) -> list[str]:
    """Returns a chart of one stage's losses, and one of its validation score if it has any."""
    epochs = [record["epoch"] for record in records]
    style = {"marker": "o" if len(records) <= 40 else "", "markersize": 3}

    def values(name: str) -> list[float]:
        return [record[name] for record in records]

    losses = _axes("epoch", "loss")
    trained = "class_loss" if "class_loss" in records[0] else "loss"
    losses.plot(epochs, values(trained), color=_GREY, label="training", **style)
    found = [losses]
    if "validation_loss" in records[0]:
        losses.plot(epochs, values("validation_loss"), color=_INK, label="validation", **style)
        name = "micro_f1" if "validation_micro_f1" in records[0] else "accuracy"
        score = _axes("epoch", f"validation {name.replace('_f', ' F')}", percent="y")
        score.plot(epochs, values(f"validation_{name}"), color=_INK, **style)
        found.append(score)
    losses.legend(frameon=False)
    for axes in found:
        axes.locator_params(axis="x", integer=True)
    return list(map(_url, found))


def calibration(confidences: Confidences, correct: Correct) -> str:
    """Returns a chart of how often labels are right, against the probability that they got."""
    sizes, claimed, found = reliability(confidences, correct)
    axes = _axes("probability given", "share that is right", percent="xy")
    axes.plot([0, 1], [0, 1], color=_GREY, linestyle="--", linewidth=1)
    axes.scatter(claimed, found, s=12 + 160 * sizes / sizes.max(initial=1), color=_INK, alpha=0.8)
    return _url(axes)


def precision_by_coverage(confidences: Confidences, correct: Correct) -> str:
    """Returns a chart of the precision of the surest rows, against their share of all rows."""
    _, counts, shares = precision_curve(confidences, correct)
    # The first few rows' precision is noise that would set the scale.
    first = np.searchsorted(counts, min(20, counts[-1] // 5))
    shown = np.unique(np.linspace(first, len(counts) - 1, _CURVE_POINTS).astype(int))
    axes = _axes("share of rows labelled", "precision", percent="xy")
    axes.plot(counts[shown] / counts[-1], shares[shown], color=_SECOND, marker=".", markersize=1)
    axes.set(xlim=(0, 1.02), ylim=(min(shares[shown].min(), 0.9) - 0.02, 1.01))
    return _url(axes)


def _axes(across: str, up: str, percent: str = "") -> Any:
    # This avoids pyplot, which would choose a backend for the caller's whole program.
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

    axes = Figure(figsize=(5, 3.1)).add_axes((0.18, 0.16, 0.78, 0.8))
    axes.set(xlabel=across, ylabel=up)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e6e8ec")
    axes.set_axisbelow(True)
    for name in percent:
        getattr(axes, f"{name}axis").set_major_formatter(PercentFormatter(1))
    return axes


def _url(axes: Any) -> str:
    picture = io.BytesIO()
    axes.figure.savefig(picture, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(picture.getvalue()).decode()
