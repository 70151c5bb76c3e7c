"""The rows that words are learnt from, and the stages that learn their vectors."""

from collections.abc import Callable
from multiprocessing.pool import ThreadPool

from shorttext_jax.config import ModelConfig
from shorttext_jax.data.dataset import Dataset, Split
from shorttext_jax.storage import Parts
from shorttext_jax.text.word_vectors import FastTextVectors, train_word2vec
from shorttext_jax.training.warm_start import with_new_words
from shorttext_jax.training.workspace import Workspace


def corpus(data: Dataset, *, with_context: bool) -> list[str]:
    """One sentence a row, so that a text's words have its context's words for neighbours."""
    rows = data.rows(Split.TRAIN, Split.UNLABELLED)
    if with_context and data.contexts:
        return [f"{data.texts[row]} {data.contexts[row]}" for row in rows]
    return data.query(rows).texts


def word2vec_stage(
    config: ModelConfig,
    sentences: list[str],
    workspace: Workspace,
    earlier: Parts | None = None,
    meanwhile: Callable[[], object] = lambda: None,
) -> Parts:
    """`words` and `vectors`. Those of `earlier` stay as they are.

    Training them takes one core, so `meanwhile` runs beside it, if they have to be trained.
    """
    inputs = sentences, config.embedding_size, config.seed

    def compute() -> Parts:
        with ThreadPool(1) as pool:  # unlike an executor's, its thread does not hold up Ctrl-C
            training = pool.apply_async(train_word2vec, inputs)
            meanwhile()
            new = training.get()
        return with_new_words(earlier["words"], earlier["vectors"], new) if earlier else new

    return workspace.stage(
        "word_vectors", compute, ("Word2Vec", *inputs, *(earlier or {}).values())
    )


def fasttext_stage(config: ModelConfig, data: Dataset, workspace: Workspace) -> FastTextVectors:
    inputs = corpus(data, with_context=False), config.embedding_size, config.seed
    return FastTextVectors(
        **workspace.stage(
            "word_vectors", lambda: FastTextVectors.fit(*inputs).parts(), ("FastText", *inputs)
        )
    )
