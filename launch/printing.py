"""Metrics as lines for people."""

from typing import Any

from shorttext_jax.evaluation.names import METRIC_NAMES


def metrics_lines(metrics: dict[str, Any]) -> list[str]:
    lines = []
    for part in ("validation", "test"):
        if part in metrics:
            lines.append(f"{part}, {metrics[part]['rows']:,} rows{_figures(metrics[part])}")
        if new := metrics.get(f"{part}_new_texts"):
            repeats = f"{new['repeats_left_out']:,} whose text training had"
            lines.append(f"  without the {repeats}{_figures(new) or ', none is left'}")
    return lines


def _figures(metrics: dict[str, float]) -> str:
    found = [
        f"{label} {metrics[name]:.1%}" for name, label in METRIC_NAMES.items() if name in metrics
    ]
    return f": {', '.join(found)}" if found else ""
