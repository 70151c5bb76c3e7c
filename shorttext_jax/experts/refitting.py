"""A quick fit of the stack, with no folds, for choosing the next rows to label."""

import dataclasses

from shorttext_jax.data.dataset import Dataset
from shorttext_jax.experts import weighing
from shorttext_jax.experts.config import PlusConfig
from shorttext_jax.experts.fitting import _encoder, _fit_stacks
from shorttext_jax.experts.folds import make_folds
from shorttext_jax.experts.plan import make_plan
from shorttext_jax.experts.stack import Stack
from shorttext_jax.models import MODELS
from shorttext_jax.training.workspace import Workspace


def quick_stack(
    config: PlusConfig, data: Dataset, workspace: Workspace, last: Stack | None = None
) -> Stack:
    """Fits each expert once, on every row that may be learnt, and fits no weights.

    It takes those of the `last` full fit if that had the same signals, and else the starting ones.
    """
    config = dataclasses.replace(config, fine_tune_layers=0, encoder_bits=32)
    stack_class = MODELS[config.name].scorer()
    offered = [expert for expert in stack_class.expert_classes if not expert.is_network]
    data = data.with_training(data.rows(*data.learnt_parts))
    plan = make_plan(config, data, offered)
    plan = dataclasses.replace(
        plan, most_folds=0, hides_classes=False, taught_anchors=plan.taught_anchors_in_a_fold
    )
    encoder, extras = _encoder(config, data, workspace), stack_class.extras(config, data)
    folds = make_folds(config, plan, data, workspace, encoder, extras)
    stacks = _fit_stacks(stack_class, [e for e in offered if e.name in plan.experts], folds)
    stack = weighing.with_prior(stacks[folds.final], folds.final)
    if last and set(last.blend.kinds) == set(stack.blend.kinds):
        return dataclasses.replace(stack, blend=last.blend)
    return stack
