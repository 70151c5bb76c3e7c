"""The expert that stands for an earlier model, when `--init_from` cannot find that model's rows."""

import dataclasses
from typing import Any, ClassVar, Self

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse, special

from shorttext_jax.data.repeats import Keys
from shorttext_jax.experts.config import PlusConfig
from shorttext_jax.experts.expert import Evidence, Expert, Fold, Scores
from shorttext_jax.experts.rows import Rows
from shorttext_jax.models import MODELS
from shorttext_jax.text.tokens import tokenize
from shorttext_jax.util.sparse_product import dense_product
from shorttext_jax.util.storage import Parts, fields_from_parts, from_parts, ungroup

_TEMPERATURE = 2.0  # Naive Bayes is too sure, since a text's words are not independent.


@dataclasses.dataclass(frozen=True)
class NewClasses:
    """Naive Bayes odds that a text is of a new class, and not like the earlier model's rows.

    Those rows are gone, but the earlier model's IDF tells what share of them had each word.
    """

    word_ratios: sparse.csr_array  # Words × classes: what each known word adds to the log-odds.
    word_penalty: Float[np.ndarray, " classes"]  # What every word of a text takes off them.
    log_shares: Float[np.ndarray, " classes"]

    @classmethod
    def fit(cls, fold: Fold, earlier: Any, is_new: Bool[np.ndarray, " classes"]) -> Self:
        words = fold.features.ngrams.words(fold.rows.texts).sign()
        labels = sparse.csr_array(fold.labels.multiply(is_new), dtype=np.float32)
        counts, sizes = sparse.coo_array(words.T @ labels), labels.sum(axis=0)

        ngrams, hashes = earlier.features.ngrams, fold.features.ngrams.hashes[counts.row]
        places = ngrams.hashes.searchsorted(hashes).clip(max=len(ngrams.hashes) - 1)
        rarest = np.exp(1 - ngrams.idf.max())  # The share of a word that one row had.
        known = ngrams.hashes[places] == hashes
        earlier_shares = np.where(known, np.exp(1 - ngrams.idf[places]), rarest / 2)
        # Witten-Bell smoothing: a class with varied words leans more on the earlier shares.
        variety = np.bincount(counts.col, minlength=len(sizes)) / np.maximum(counts.sum(axis=0), 1)
        smoothing = np.maximum(variety * sizes, 1)
        counts.data = np.log1p(counts.data / (smoothing[counts.col] * earlier_shares))
        penalty = np.log1p(sizes / smoothing)
        log_shares = np.log(np.maximum(sizes, 1) * rarest / 2).clip(max=0)
        return cls(sparse.csr_array(counts), penalty, log_shares)

    def log_odds(self, rows: Rows) -> Scores:
        gains = dense_product(rows.features.ngrams.words(rows.texts).sign(), self.word_ratios)
        lengths = np.array([len(set(tokenize(text))) for text in rows.texts])
        return (gains - np.outer(lengths, self.word_penalty)) / _TEMPERATURE + self.log_shares


@dataclasses.dataclass(frozen=True)
class EarlierModel(Expert):
    """The earlier model's logits. The other experts may revise only the classes that have rows."""

    name: ClassVar[str] = "earlier_model"
    weights: ClassVar[dict[str, float]] = {"logit": 1.0}
    reads_word_vectors: ClassVar[bool] = False

    stack: Any  # It is held without its encoder, since the new model has the same one.
    # Where its classes are among the new model's. Merged ones share a place; a retired one has -1.
    columns: Int[np.ndarray, " earlier_classes"]
    trained: Keys | None  # The rows that it learnt, if it recorded them.
    new_classes: NewClasses
    revisable: Bool[np.ndarray, " classes"]
    multi_label: bool

    @classmethod
    def fit(cls, fold: Fold) -> Self:
        earlier = fold.extras[cls.name]
        features = dataclasses.replace(earlier.scorer.features, encoder=None)
        stack = dataclasses.replace(earlier.scorer, features=features)
        is_new = ~np.isin(np.arange(len(fold.data.classes)), earlier.columns)
        revisable = is_new | (fold.data.labels[fold.training].sum(axis=0) > 0)
        new_classes = NewClasses.fit(fold, stack, is_new)
        multi_label = fold.data.multi_label
        return cls(stack, earlier.columns, earlier.trained, new_classes, revisable, multi_label)

    @classmethod
    def from_parts(cls, parts: Parts, config: PlusConfig) -> Self:
        stack = from_parts(MODELS[config.name].scorer(), ungroup("stack", parts), config=config)
        return fields_from_parts(cls, parts, stack=stack)

    def score(self, rows: Rows) -> Evidence:
        stack = self.stack
        features = dataclasses.replace(stack.features, encoder=rows.features.encoder)
        same_rows = Rows(rows.query, features, stack.experts)
        if features.encoder:
            same_rows.vectors = rows.vectors
        evidence = stack.evidence_of(same_rows)
        earlier = stack.finished(stack.logits(evidence), evidence)
        logits = self.new_classes.log_odds(rows)
        if not self.multi_label:
            logits += special.logsumexp(earlier, axis=1, keepdims=True)
        order = np.argsort(self.columns, kind="stable")[np.sum(self.columns < 0) :]
        places, starts = np.unique(self.columns[order], return_index=True)
        # Merged classes add their probabilities. With several labels a row, the likeliest counts.
        joined = np.maximum if self.multi_label else np.logaddexp
        if len(places):
            logits[:, places] = joined.reduceat(earlier[:, order], starts, axis=1)
        return {"logit": logits.astype(np.float32)}

    def bounded(self, logits: Scores, evidence: Evidence, *, only_new: bool) -> Scores:
        """Returns `logits` for the classes that have new rows, and the earlier ones for the rest.

        New rows cannot tell how likely their classes are beside the absent ones. So their classes
        together keep the probability that this expert gives them. With `only_new`, no class of
        the earlier model is revised.
        """
        earlier = evidence[f"{self.name}/logit"]
        is_new = ~np.isin(np.arange(len(self.revisable)), self.columns)
        revisable = is_new if only_new else self.revisable
        if revisable.any() and not self.multi_label:
            before, after = (
                special.logsumexp(scores[:, revisable], axis=1, keepdims=True)
                for scores in (earlier, logits)
            )
            logits = logits + before - after
        return np.where(revisable, logits, earlier)
