"""Metrics as lines for people."""

from typing import Any

from shorttext_jax.evaluation.names import METRIC_NAMES


def metrics_lines(metrics: dict[str, Any]) -> list[str]:
    return [
        f"{part}, {metrics[part]['rows']:,} rows: "
        + ", ".join(
            f"{label} {metrics[part][name]:.1%}"
            for name, label in METRIC_NAMES.items()
            if name in metrics[part]
        )
        for part in ("validation", "test")
        if part in metrics
    ]
