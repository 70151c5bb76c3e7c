"""PACS+: the shared experts, and those that learn from contexts and unlabelled rows."""

import dataclasses

from pacs_jax.plus.taught import Taught
from pacs_jax.plus.word_network import WordNetwork
from shorttext_jax.experts.stack import Stack


@dataclasses.dataclass(frozen=True)
class PACSPlus(Stack):
    expert_classes = (*Stack.expert_classes, WordNetwork, Taught)
