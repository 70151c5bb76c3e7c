"""The settings that baselines share."""

import dataclasses
from typing import ClassVar

from shorttext_jax.training.config import ModelConfig, SideInput
from shorttext_jax.util.settings import setting


@dataclasses.dataclass(frozen=True)
class BaselineConfig(ModelConfig):
    instead_of_continuing: ClassVar[str] = "Train it afresh on the old and the new rows."

    @property
    def uses(self) -> set[SideInput]:
        return set()


@dataclasses.dataclass(frozen=True)
class NetworkConfig(BaselineConfig):
    """The settings of a baseline that trains in mini-batches."""

    batch_size: int = setting(64, "Rows in one update, over all devices.", least=1)
    max_length: int = setting(100, "Tokens read of a text.", least=1)
