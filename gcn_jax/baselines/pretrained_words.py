"""A base for networks whose word vectors start as FastText's, and are then trained further."""

from shorttext_jax.baselines.scorer import NetworkScorer
from shorttext_jax.data.dataset import Dataset
from shorttext_jax.training.config import ModelConfig
from shorttext_jax.training.task import Params
from shorttext_jax.training.word_stages import fasttext_stage
from shorttext_jax.training.workspace import Workspace
from shorttext_jax.util.storage import Parts


class PretrainedWordsScorer(NetworkScorer):
    @classmethod
    def prepare(
        cls, config: ModelConfig, data: Dataset, workspace: Workspace
    ) -> tuple[Parts, Params]:
        vectors = fasttext_stage(config, data, workspace)
        return {"words": vectors.words}, {"words/table": vectors.vectors}
