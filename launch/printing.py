"""Formats metrics as lines for people to read."""

from typing import Any

from shorttext_jax.evaluation.names import METRIC_NAMES

_NOTABLE_GAP = 0.03
_ROWS_WORTH_A_LINE = 200
_MOST_WORSE_CLASSES = 10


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
    lines += [metrics["machine_labels"]["verdict"]] if "machine_labels" in metrics else []
    if estimate := metrics.get("estimate"):
        figures = "{accuracy:.1%} (95% interval: {low:.1%} to {high:.1%})".format(**estimate)
        lines.insert(0, f"Estimated accuracy on new rows: {figures}")
    return lines


def comparison_lines(metrics: dict[str, Any]) -> list[str]:
    """Returns how a model that was trained with `--init_from` compares with the earlier one."""
    if not (found := metrics.get("comparison")):
        return []
    if not found["rows"]:
        return ["The earlier model cannot be compared: no labelled row was held out from both."]
    both = "earlier model {earlier_accuracy:.1%}, new model {accuracy:.1%}"
    lines = [f"On {found['rows']:,} rows that neither had learnt: {both.format(**found)}"]
    if added := found["rows_of_new_classes"]:
        lines[0] += f" ({added:,} are of classes that the earlier model lacks)"
    worse = found["worse_classes"]
    lines.append("Classes that got worse:" if worse else "No class got worse by more than chance.")
    for each in worse[:_MOST_WORSE_CLASSES]:
        label = " ".join(filter(None, [each["label"], each.get("name")]))
        lines.append(f"  {label}, {each['rows']:,} rows: {both.format(**each)}")
    if (more := len(worse) - _MOST_WORSE_CLASSES) > 0:
        lines.append(f"  and {more:,} more, which metrics.json lists")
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
