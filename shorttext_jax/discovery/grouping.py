"""The three things that `discover` does: find classes, find new ones, and split one."""

import dataclasses
from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Int
from scipy import sparse

from shorttext_jax.data.dataset import Links
from shorttext_jax.discovery.clustering import NO_GROUP, Clusters, cluster, new_clusters
from shorttext_jax.discovery.naming import Group, describe
from shorttext_jax.discovery.vectors import Embed, by_words, row_vectors


class Examples(NamedTuple):
    """Holds texts that are known to be of a model's classes, and which classes those are."""

    texts: list[str]
    labels: sparse.csr_array  # Texts × classes.


@dataclasses.dataclass(frozen=True)
class Grouping:
    """Texts divided into groups, with the largest group first."""

    texts: list[str]
    groups: list[Group]
    clusters: Clusters

    @classmethod
    def of(
        cls,
        texts: list[str],
        embed: Embed | None,
        count: int = 0,
        contexts: list[str] | None = None,
        links: Links | None = None,
        taken: Iterable[str] = (),
    ) -> Self:
        """Finds `count` groups, or chooses their number. None gets a name that is `taken`."""
        documents = list(map(" ".join, zip(texts, contexts, strict=True))) if contexts else texts
        embed = embed or by_words(documents)
        vectors = row_vectors(texts, embed, contexts, links)
        clusters = cluster(texts, vectors, count)
        return cls(texts, describe(texts, vectors, clusters.groups, embed, taken), clusters)

    @classmethod
    def of_new_kinds(
        cls,
        texts: list[str],
        embed: Embed | None,
        known: Examples,
        count: int,
        taken: Iterable[str],
    ) -> Self:
        """Finds only the groups that are unlike every class of the `known` examples."""
        embed = embed or by_words(texts + known.texts)
        vectors, examples = np.split(row_vectors(texts + known.texts, embed), [len(texts)])
        clusters = new_clusters(texts, vectors, examples, known.labels, count)
        return cls(texts, describe(texts, vectors, clusters.groups, embed, taken), clusters)

    @property
    def numbers(self) -> Int[np.ndarray, " rows"]:
        """Each text's place in `groups`, or -1 if it fits none."""
        return self.clusters.groups

    @property
    def labels(self) -> list[str | None]:
        """The name of each text's group, or None if it fits none."""
        return [None if n == NO_GROUP else self.groups[n].name for n in self.numbers.tolist()]
