"""Names the metrics as they are shown to people."""

METRIC_NAMES = {
    "accuracy": "accuracy",
    "micro_f1": "micro F1",
    "weighted_f1": "weighted F1",
    "macro_f1": "macro F1",
    "calibration_error": "calibration error",
    "largest_class_share": "largest class",
}
STUDY_FIGURES = METRIC_NAMES | {
    "parameters": "parameters",
    "seconds": "seconds in epochs",
    "validation_loss": "lowest validation loss",
}
