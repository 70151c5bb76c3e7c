"""LDA (Blei et al., 2003) on texts and contexts, with a dense classifier on the words' topics."""

import warnings

import flax.linen as nn
import numpy as np
from jaxtyping import Array, Float
from scipy import sparse

from pacs_jax.baselines.config import LDAConfig
from shorttext_jax.baselines.networks import Head, Output
from shorttext_jax.baselines.scorer import NetworkScorer
from shorttext_jax.data.dataset import Dataset
from shorttext_jax.layers.dropout import RowKeys
from shorttext_jax.text.corpus import corpus
from shorttext_jax.text.vocabulary import Vocabulary
from shorttext_jax.training.batching import Inputs
from shorttext_jax.training.task import Params
from shorttext_jax.training.workspace import Workspace
from shorttext_jax.util.errors import no_words
from shorttext_jax.util.storage import Parts

_MAX_WORDS = 30_000
_STOP_WORDS = 0.0025  # This share of the words, the commonest, would be in every topic.
_ROWS_TO_READ, _PASSES = 50_000, (3, 10)
# On short texts, gensim's default priors and its full first update give poor topics.
_PRIORS, _SMALL_STEPS = {"alpha": 0.05, "eta": 0.1}, {"offset": 10, "decay": 0.7}


class TopicClassifier(nn.Module):
    config: LDAConfig
    classes: int

    @nn.compact
    def __call__(self, vectors: Float[Array, "rows topics"], keys: RowKeys | None) -> Output:
        head = Head(self.classes, self.config.dropout, (self.config.dense_size,), name="head")
        return head(nn.LayerNorm(name="norm")(vectors), keys)  # shares of many topics are tiny


class LDAScorer(NetworkScorer):
    @classmethod
    def prepare(
        cls, config: LDAConfig, data: Dataset, workspace: Workspace
    ) -> tuple[Parts, Params]:
        inputs = corpus(data, with_context=True), config.topics, config.seed
        return workspace.stage("topics", lambda: _word_topics(*inputs), inputs), {}

    def network(self) -> TopicClassifier:
        return TopicClassifier(self.config, self.class_count)

    def read(self, texts: list[str]) -> Inputs:
        counts = self.vocabulary.counts(texts)
        lengths = np.maximum(counts.sum(axis=1), 1)[:, None]
        return Inputs.of_vectors(counts @ self.features["topics"] / lengths)


def _word_topics(documents: list[str], topics: int, seed: int) -> Parts:
    """Fits LDA, and returns `words` and each word's distribution over the `topics`."""
    from gensim.matutils import Sparse2Corpus
    from gensim.models import LdaModel

    words = Vocabulary.fit(documents, 2, _MAX_WORDS).words or Vocabulary.fit(documents).words
    if not (words := words[int(_STOP_WORDS * len(words)) :]):
        raise no_words()
    counts = Vocabulary(words).counts(documents)
    model = LdaModel(
        num_topics=topics,
        id2word=dict(enumerate(words)),
        passes=int(np.clip(_ROWS_TO_READ // len(documents), *_PASSES)),
        eval_every=None,
        random_state=seed,
        **_PRIORS,
        **_SMALL_STEPS,
    )
    model.state.sstats[:] = _first_topics(counts, topics, seed)
    model.sync_state()
    model.update(Sparse2Corpus(counts, documents_columns=False))
    uses = model.state.get_lambda().T  # how often each topic gave each word
    return {"words": words, "topics": uses / uses.sum(axis=1, keepdims=True)}


def _first_topics(
    counts: sparse.csr_array, topics: int, seed: int
) -> Float[np.ndarray, "topics words"]:
    """Returns topics to start from, found by NMF. From a random start, LDA finds poor ones."""
    from sklearn.decomposition import NMF
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.feature_extraction.text import TfidfTransformer

    weights = TfidfTransformer(sublinear_tf=True).fit_transform(counts)
    # A rough fit is enough, and an exact one rounds its error to below zero.
    rough = warnings.catch_warnings(action="ignore", category=ConvergenceWarning)
    with rough, np.errstate(invalid="ignore"):
        parts = NMF(topics, max_iter=30, random_state=seed).fit(weights).components_ + 1e-6
    return parts / parts.sum(axis=0) * counts.sum(axis=0)
