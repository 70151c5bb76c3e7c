"""The stages of a run that learn word vectors."""

from shorttext_jax.data.dataset import Dataset
from shorttext_jax.text.corpus import corpus
from shorttext_jax.text.vocabulary import Vocabulary
from shorttext_jax.text.word_vectors import FastTextVectors, train_word2vec
from shorttext_jax.training.config import ModelConfig
from shorttext_jax.training.warm_start import with_new_words
from shorttext_jax.training.workspace import Workspace
from shorttext_jax.util.storage import Parts


def word2vec_stage(
    config: ModelConfig, sentences: list[str], workspace: Workspace, earlier: Parts | None = None
) -> Parts:
    """Returns Word2Vec's `words` and `vectors`. The words of `earlier` keep their vectors."""
    inputs = sentences, config.embedding_size, config.seed

    def compute() -> Parts:
        new = train_word2vec(*inputs)
        if not earlier:
            return new
        # A word that the earlier model hides takes its hidden name, so that the two line up.
        stored, known = earlier["words"], Vocabulary(earlier["words"], ignores_accents=False).index
        new["words"] = [stored[known[word]] if word in known else word for word in new["words"]]
        return with_new_words(stored, earlier["vectors"], new)

    return workspace.stage(
        "word_vectors", compute, ("skip-gram", *inputs, *(earlier or {}).values())
    )


def fasttext_stage(config: ModelConfig, data: Dataset, workspace: Workspace) -> FastTextVectors:
    inputs = corpus(data, with_context=False), config.embedding_size, config.seed
    return workspace.fitted(
        "word_vectors", FastTextVectors, lambda: FastTextVectors.fit(*inputs), ("FastText", *inputs)
    )
