"""A model that has learnt the latest labels at once, to choose rows and suggest their classes."""

import dataclasses

from shorttext_jax.data.dataset import Dataset
from shorttext_jax.data.options import DataOptions
from shorttext_jax.experts.config import PlusConfig
from shorttext_jax.experts.earlier_model import EarlierModel
from shorttext_jax.experts.fitting import quick_stack
from shorttext_jax.experts.plan import FEW_LABELS
from shorttext_jax.experts.stack import Stack
from shorttext_jax.inference.classifier import Classifier
from shorttext_jax.training.workspace import Workspace


def quick_model(last: Classifier, data: Dataset, workspace: Workspace) -> Classifier:
    """Refits the `last` trained model on `data`. Its probabilities are only rough.

    It returns that model as it is where a refit would be slow, or would know less than it does.
    """
    stack = last.scorer
    assert isinstance(stack, Stack)
    is_slow = data.labelled_count > FEW_LABELS or stack.config.fine_tune_layers
    if is_slow or EarlierModel.name in stack.experts or (stack.shortlist and stack.ranker):
        return last
    model = first_model(stack.config, data, workspace, stack)
    if model.scorer.blend is not stack.blend:  # type: ignore[attr-defined]
        return model
    return dataclasses.replace(model, calibration=last.calibration, threshold=last.threshold)


def first_model(
    config: PlusConfig, data: Dataset, workspace: Workspace, last: Stack | None = None
) -> Classifier:
    """Returns a quick fit that is not calibrated, which needs no trained model."""
    stack = quick_stack(config, data.for_training(learn_held_out=True), workspace, last)
    return Classifier(config, stack, data.classes, 0.5 if data.multi_label else None, DataOptions())
