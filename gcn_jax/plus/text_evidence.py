"""What a row's own text says of each class."""

import dataclasses
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int
from scipy import linalg, sparse, special

from shorttext_jax.storage import Parts, group, matrix_from_parts, matrix_parts, ungroup
from shorttext_jax.text.embedder import Vectors, unit_length
from shorttext_jax.training.linear import LinearModel

Scores = Float[np.ndarray, "rows classes"]

SHARPNESS = 5.0
"""About what turns an SVM's margins into logits."""

_RIDGE = 3.0


class Features(NamedTuple):
    ngrams: sparse.csr_array
    spaces: list[Vectors]

    def take(self, rows: np.ndarray) -> "Features":
        return Features(self.ngrams[rows], [vectors[rows] for vectors in self.spaces])


@dataclasses.dataclass(frozen=True)
class LabelKnowledge:
    """What is known of the classes apart from their rows. A class is a row of each matrix."""

    names: Features
    paths: Features
    parents: sparse.csr_array  # classes × parents, with an empty row for a class that has none

    @classmethod
    def from_parts(cls, parts: Parts) -> Self:
        def features(name: str) -> Features:
            spaces = ungroup(f"{name}/spaces", parts)
            ngrams = matrix_from_parts(ungroup(f"{name}/ngrams", parts))
            return Features(ngrams, [spaces[number] for number in sorted(spaces)])

        parents = matrix_from_parts(ungroup("parents", parts))
        return cls(features("names"), features("paths"), parents)

    def parts(self) -> Parts:
        parts = group("parents", matrix_parts(self.parents))
        for name, features in (("names", self.names), ("paths", self.paths)):
            parts |= group(f"{name}/ngrams", matrix_parts(features.ngrams))
            parts |= {f"{name}/spaces/{n}": vectors for n, vectors in enumerate(features.spaces)}
        return parts

    def likeness(self, texts: Features) -> list[Scores]:
        """Each text's cosine with each name and path, in every space."""
        found = []
        for described in (self.names, self.paths):
            found.append((described.ngrams @ texts.ngrams.T).T.toarray())
            found += [a @ b.T for a, b in zip(texts.spaces, described.spaces, strict=True)]
        return found

    def among_siblings(self, shares: Scores) -> Scores:
        """A·shares on the label graph: the part of its Laplacian that moves belief sideways."""
        return shares @ self.parents @ self.parents.T - shares * self.parents.sum(axis=1)


@dataclasses.dataclass(frozen=True)
class Space:
    """Two cheap classifiers on dense vectors: ridge regression, and the nearest class mean."""

    centre: Float[np.ndarray, " width"]
    ridge: Float[np.ndarray, "width classes"]
    means: Float[np.ndarray, "classes width"]

    @classmethod
    def fit(cls, vectors: Vectors, labels: sparse.csr_array, weights: np.ndarray) -> Self:
        centre = np.average(vectors, axis=0, weights=weights)
        roots = np.sqrt(weights)[:, None]
        scaled = (vectors - centre) * roots
        sums = sparse.csr_array(labels.multiply(roots).T) @ scaled
        gram = (scaled.T @ scaled).astype(np.float64) + _RIDGE * np.eye(len(centre))
        ridge = linalg.solve(gram, sums.T, assume_a="pos")
        return cls(centre, ridge.astype(np.float32), unit_length(sums))

    def scores(self, vectors: Vectors) -> tuple[Scores, Scores]:
        centred = vectors - self.centre
        return centred @ self.ridge, unit_length(centred) @ self.means.T


@dataclasses.dataclass(frozen=True)
class TextExperts:
    svm: LinearModel
    spaces: list[Space]
    class_sizes: Float[np.ndarray, " classes"]

    @classmethod
    def fit(
        cls,
        texts: Features,
        rows: Int[np.ndarray, " rows"],
        labels: sparse.csr_array,
        weights: Float[np.ndarray, " rows"],
        knowledge: LabelKnowledge | None,
        cost: float,
        seed: int,
    ) -> Self:
        """On these `rows` of `texts`. They are taken here, so that each copy is soon let go."""
        spaces = [Space.fit(vectors[rows], labels, weights) for vectors in texts.spaces]
        ngrams, sizes = texts.ngrams[rows], labels.sum(axis=0, dtype=np.float32)
        if knowledge:  # a class's name is one more row of that class
            ngrams = sparse.vstack([ngrams, knowledge.paths.ngrams], format="csr")
            labels = sparse.vstack([labels, sparse.eye_array(len(sizes), dtype=bool)], format="csr")
            weights = np.concatenate([weights, np.ones_like(sizes)])
        return cls(LinearModel.fit(ngrams, labels, weights, cost, seed), spaces, sizes)

    @classmethod
    def from_parts(cls, parts: Parts) -> Self:
        count = sum(name.endswith("/centre") for name in parts)
        spaces = [Space(**ungroup(f"spaces/{number}", parts)) for number in range(count)]
        return cls(LinearModel.from_parts(ungroup("svm", parts)), spaces, parts["class_sizes"])

    def parts(self) -> Parts:
        parts = group("svm", self.svm.parts()) | {"class_sizes": self.class_sizes}
        for number, space in enumerate(self.spaces):
            parts |= group(f"spaces/{number}", vars(space))
        return parts

    def evidence(
        self, texts: Features, knowledge: LabelKnowledge | None
    ) -> tuple[Scores, list[Scores]]:
        """Logits that need no training to be fair, and every kind of evidence."""
        margins = self.svm.margins(texts.ngrams)
        beliefs = special.softmax(SHARPNESS * margins, axis=1)
        kinds = [margins, margins - margins.max(axis=1, keepdims=True), beliefs]
        kinds.append(np.broadcast_to(np.log1p(self.class_sizes), margins.shape))
        for space, vectors in zip(self.spaces, texts.spaces, strict=True):
            ridge, nearness = space.scores(vectors)
            kinds += [ridge, nearness, nearness - nearness.max(axis=1, keepdims=True)]
        if knowledge:
            kinds += [*knowledge.likeness(texts), knowledge.among_siblings(beliefs)]
        return SHARPNESS * (margins + ridge / 2), kinds
