"""The settings that baselines share."""

import dataclasses
from typing import TYPE_CHECKING, ClassVar

from shorttext_jax.config import ModelConfig, SideInput, setting

if TYPE_CHECKING:
    from shorttext_jax.estimator import Estimator


@dataclasses.dataclass(frozen=True)
class BaselineConfig(ModelConfig):
    instead_of_continuing: ClassVar[str] = "Train it afresh on the old and the new rows."

    @property
    def uses(self) -> set[SideInput]:
        return set()

    def estimator_class(self) -> type["Estimator"]:
        from shorttext_jax.baselines.estimator import estimator_of
        from shorttext_jax.text_estimator import TextEstimator

        return estimator_of(self.name, TextEstimator)


@dataclasses.dataclass(frozen=True)
class NetworkConfig(BaselineConfig):
    """Of a baseline that trains in mini-batches."""

    batch_size: int = setting(64, "Rows in one update, over all devices.", least=1)
    max_length: int = setting(100, "Tokens read of a text.", least=1)
