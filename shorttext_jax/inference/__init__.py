"""From a model's scores to probabilities, labels and explanations."""
