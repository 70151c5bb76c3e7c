"""Names the metrics as they are shown to people."""

METRIC_NAMES = {
    "accuracy": "accuracy",
    "micro_f1": "micro F1",
    "weighted_f1": "weighted F1",
    "macro_f1": "macro F1",
    "precision_at_1": "P@1",
    "recall_at_5": "recall among five",
    "ndcg_at_5": "nDCG@5",
    "calibration_error": "calibration error",
    "largest_class_share": "largest class",
}
STUDY_FIGURES = METRIC_NAMES | {
    "parameters": "parameters",
    "seconds": "seconds in epochs",
    "validation_loss": "lowest validation loss",
}
