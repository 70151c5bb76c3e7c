"""Formats metrics as lines for people to read."""

from typing import Any

from shorttext_jax.evaluation.names import METRIC_NAMES

_NOTABLE_GAP = 0.03
_ROWS_WORTH_A_LINE = 200


def metrics_lines(metrics: dict[str, Any], has_named_parts: bool) -> list[str]:
    """Returns the held-out parts' scores. Small drawn parts are passed over, as they are noise."""
    lines = []
    for part in ("validation", "test"):
        is_small = part in metrics and metrics[part]["rows"] < _ROWS_WORTH_A_LINE
        if is_small and "estimate_basis" in metrics and not has_named_parts:
            continue
        if part in metrics:
            lines.append(f"{part}, {metrics[part]['rows']:,} rows{_figures(metrics[part])}")
        if new := metrics.get(f"{part}_new_texts"):
            repeats = f"{new['repeats_left_out']:,} whose text training had"
            lines.append(f"  without the {repeats}{_figures(new) or ', none is left'}")
    return lines + _beside_teacher(metrics)


def estimate_lines(metrics: dict[str, Any]) -> list[str]:
    """Returns the headline figure and what it rests on. A run of an earlier release has neither."""
    lines = [metrics["estimate_basis"]] if "estimate_basis" in metrics else []
    if estimate := metrics.get("estimate"):
        figures = "{accuracy:.1%} (95% interval: {low:.1%} to {high:.1%})".format(**estimate)
        lines.insert(0, f"Estimated accuracy on new rows: {figures}")
    return lines


def _beside_teacher(metrics: dict[str, Any]) -> list[str]:
    lines = []
    for part, theirs in metrics.get("teacher", {}).items():
        scores = ""
        if part in metrics:
            name = "micro_f1" if "micro_f1" in theirs else "accuracy"
            both = f"student {metrics[part][name]:.1%}, teacher {theirs[name]:.1%}"
            scores = f"{METRIC_NAMES[name]} of the {both}; "
        agreement = (
            f"{'they' if scores else 'student and teacher'} agree on {theirs['agreement']:.1%}"
        )
        lines.append(f"On {theirs['rows']:,} {part} rows: {scores}{agreement}")
    return lines


def _figures(metrics: dict[str, float]) -> str:
    found = [
        f"{label} {metrics[name]:.1%}" for name, label in METRIC_NAMES.items() if name in metrics
    ]
    return f": {', '.join(found)}" if found else ""


def student_advice(metrics: dict[str, Any], encoder: str) -> str:
    """Returns advice if a student is well behind its teacher on held-out rows, or else nothing."""
    parts = [
        (metrics[part], teacher)
        for part, teacher in metrics.get("teacher", {}).items()
        if part in metrics
    ]
    behind = sum(
        teacher["rows"] * (teacher["accuracy"] - student["accuracy"]) for student, teacher in parts
    )
    if behind <= _NOTABLE_GAP * sum(teacher["rows"] for _, teacher in parts):
        return ""
    keep = ", and so does a transformer, as with --encoder=teacher" * (encoder == "none")
    return f"The student is well behind its teacher. More unlabelled rows in --data help{keep}."
