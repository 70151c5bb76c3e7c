"""PACS+: the shared experts, and a network that learns from excerpts of the contexts."""

import dataclasses

from pacs_jax.plus.word_network import WordNetwork
from shorttext_jax.experts.stack import Stack


@dataclasses.dataclass(frozen=True)
class PACSPlus(Stack):
    expert_classes = (*Stack.expert_classes, WordNetwork)
