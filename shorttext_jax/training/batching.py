"""Making batches in only a few shapes, since JAX compiles each shape separately."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

from shorttext_jax.text.vocabulary import Ragged
from shorttext_jax.training.task import Batch, Plan
from shorttext_jax.util.blocks import ScoreBlocks, blocks
from shorttext_jax.util.forks import require_working_jax

_LENGTHS = (8, 12, 16, 24, 32, 64, 128, 256)
# A shape takes seconds to compile, so a bucket is worth having only with this many batches.
_BATCHES_PER_BUCKET = 50
_FEW_ROWS, _MANY_ROWS = 8, 256


class Inputs(NamedTuple):
    """Holds texts in the form that a network reads."""

    tokens: Ragged
    batch: Callable[[Int[np.ndarray, "rows steps"]], Batch] = lambda tokens: {"tokens": tokens}
    """Turns padded tokens into the network's arguments."""

    @classmethod
    def of_vectors(cls, vectors: Float[np.ndarray, "texts width"]) -> Self:
        """Returns inputs in which each text is a single token that stands for its vector."""
        places = np.arange(len(vectors) + 1)
        return cls(Ragged(places[:-1], places), lambda tokens: {"vectors": vectors[tokens[:, 0]]})


class Buckets:
    """Groups the training rows by length, so that a batch needs little padding."""

    def __init__(
        self,
        tokens: Ragged,
        rows: Int[np.ndarray, " rows"],
        max_length: int,
        batch_size: int,
        least_batches: int = _BATCHES_PER_BUCKET,
    ) -> None:
        self._tokens, self._rows, self._batch_size = tokens, rows, batch_size
        self._lengths = np.clip(tokens.lengths, 1, max_length)
        lengths, enough = self._lengths[rows], least_batches * batch_size
        longest = lengths.max()
        bounds = [0]
        for bound in _LENGTHS:
            if bound < longest and np.sum((bounds[-1] < lengths) & (lengths <= bound)) >= enough:
                bounds.append(bound)
        self.bounds = np.array([*bounds[1:], longest])

    def plan(self, rng: np.random.Generator) -> list[np.ndarray]:
        """Returns random batches that hold every row once, and mostly stay within a bucket."""
        rows = rng.permutation(self._rows)
        rows = rows[np.argsort(self._bucket(rows), kind="stable")]
        batches = list(blocks(rows, self._batch_size))
        return [batches[number] for number in rng.permutation(len(batches))]

    def tokens(
        self, rows: Int[np.ndarray, " rows"], least: int = 1
    ) -> Int[np.ndarray, "rows steps"]:
        """Returns the rows' tokens, padded to their bucket's length or else to `least`."""
        bound = self.bounds[self._bucket(rows).max()]
        return self._tokens.padded(rows, min(max(bound, least), self.bounds[-1]))

    def _bucket(self, rows: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.bounds, self._lengths[rows])


def shuffled_batches(rows: Int[np.ndarray, " rows"], batch_size: int) -> Plan:
    return lambda rng: list(blocks(rng.permutation(rows), batch_size))


def repeated(plan: Plan, least_steps: int) -> Plan:
    """Returns a plan that repeats `plan` until an epoch has at least `least_steps` steps."""
    passes = -(-least_steps // len(plan(np.random.default_rng(0))))
    return lambda rng: [batch for _ in range(passes) for batch in plan(rng)]


def score_tokens(
    forward: Callable[[Int[np.ndarray, "rows steps"]], Float[np.ndarray, "rows classes"]],
    tokens: Ragged,
    rows: Int[np.ndarray, " rows"],
    max_length: int,
) -> ScoreBlocks:
    """Applies `forward` to rows sorted by length, and yields the results in the given order."""
    require_working_jax()
    for block in blocks(rows):
        order = np.argsort(tokens.lengths[block], kind="stable")
        results = []
        for batch in blocks(block[order], _MANY_ROWS):
            size = _FEW_ROWS if len(block) <= _FEW_ROWS else _MANY_ROWS
            power_of_two = 1 << (int(tokens.lengths[batch].max(initial=16)) - 1).bit_length()
            padded = tokens.padded(np.resize(batch, size), min(power_of_two, max_length))
            results.append(np.asarray(forward(padded))[: len(batch)])
        yield np.concatenate(results)[np.argsort(order)]
