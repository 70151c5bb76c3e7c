"""Losses between a generated context and the true one (Eq. 9 and Table 8), one value a row.

A context is a row of word numbers padded with -1. A row without a context has a loss of zero.
Below, p is the softmax of `logits` and q the context's normalised word counts.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from shorttext_jax.text.vocabulary import PADDING

Logits = Float[Array, "rows words"]
Context = Int[Array, "rows tokens"]
Negatives = Int[Array, "rows negatives tokens"]
Losses = Float[Array, " rows"]


def has_context(context: Int[Array, "*rows tokens"]) -> Bool[Array, "*rows"]:
    return jnp.any(context != PADDING, axis=-1)


def reverse_kl_loss(logits: Logits, context: Context, smoothing: float = 0.1) -> Losses:
    """Eq. 9: Σ p log(p / q). It is infinite where q is 0, so q is mixed with the uniform."""
    words = logits.shape[1]
    target = (1 - smoothing) * _word_shares(context, words) + smoothing / words
    log_generated = jax.nn.log_softmax(logits)
    divergence = jnp.sum(jnp.exp(log_generated) * (log_generated - jnp.log(target)), axis=1)
    return divergence * has_context(context)


def kl_loss(logits: Logits, context: Context) -> Losses:
    """Returns Σ q log(q / p)."""
    target = _word_shares(context, logits.shape[1])
    entropy = jax.scipy.special.entr(target).sum(axis=1)
    return -jnp.sum(target * jax.nn.log_softmax(logits), axis=1) - entropy


def token_cross_entropy_loss(
    step_logits: Float[Array, "rows steps words"], mask: Bool[Array, "rows steps"], context: Context
) -> Losses:
    """Returns the mean of −log p_t(context token t), over the steps that text and context share."""
    steps = min(mask.shape[1], context.shape[1])
    tokens = context[:, :steps]
    log_generated = jax.nn.log_softmax(step_logits[:, :steps])
    picked = jnp.take_along_axis(log_generated, tokens[..., None], axis=2)[..., 0]
    return -_mean(picked, mask[:, :steps] & (tokens != PADDING))


def info_nce_loss(logits: Logits, context: Context, negatives: Negatives) -> Losses:
    """Returns −log softmax of the true context's score among the negatives'. A score is Σ q log p.

    With one negative of another class, this is the paper's contrastive term.
    """
    margins, usable = _margins(logits, context, negatives)
    true_margin = jnp.zeros((len(logits), 1))
    return jax.nn.logsumexp(
        jnp.hstack([true_margin, jnp.where(usable, -margins, -jnp.inf)]), axis=1
    )


def hinge_loss(
    logits: Logits, context: Context, negatives: Negatives, margin: float = 1.0
) -> Losses:
    """Returns the mean over negatives of max(0, margin − true score + negative's score)."""
    margins, usable = _margins(logits, context, negatives)
    return _mean(jax.nn.relu(margin - margins), usable)


def _word_shares(context: Context, words: int) -> Float[Array, "rows words"]:
    present = context != PADDING
    shares = present / jnp.maximum(present.sum(axis=1, keepdims=True), 1)
    rows = jnp.arange(len(context))[:, None]
    return jnp.zeros((len(context), words)).at[rows, context].add(shares)


def _margins(
    logits: Logits, context: Context, negatives: Negatives
) -> tuple[Float[Array, "rows negatives"], Bool[Array, "rows negatives"]]:
    """Returns the true context's score minus each negative's, and a mask of where both exist.

    The softmax's normaliser cancels in the difference, so the logits are used as they are.
    """
    contexts = jnp.concatenate([context[:, None], negatives], axis=1)
    scores = _mean(jax.vmap(jnp.take)(logits, contexts), contexts != PADDING)
    return scores[:, :1] - scores[:, 1:], has_context(context)[:, None] & has_context(negatives)


def _mean(values: Array, mask: Array) -> Array:
    return jnp.sum(values, axis=-1, where=mask) / jnp.maximum(mask.sum(axis=-1), 1)
