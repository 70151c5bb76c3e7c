"""The part of a report that shows groups of rows: a map, and a card for each group."""

import collections
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float

from shorttext_jax.discovery.clustering import FEWEST_ROWS, NO_GROUP
from shorttext_jax.discovery.grouping import Grouping
from shorttext_jax.runs.report.templates import render

_MOST_DOTS, _MOST_DOT_CHARACTERS = 1500, 140
_WIDTH, _HEIGHT, _MARGIN = 800, 600, 30
_LETTER_WIDTH, _LINE_HEIGHT = 7, 15
_GOLDEN_ANGLE = 137.5  # Hues this far apart differ most from all the earlier ones.


class Dot(NamedTuple):
    x: int
    y: int
    text: str


class Map(NamedTuple):
    """A sample of the rows, placed so that like rows are near each other."""

    dots: dict[int, list[Dot]]  # By the number of their group.
    captions: dict[int, Dot]  # The names that have room.
    hues: list[int]

    @classmethod
    def of(cls, grouping: Grouping) -> Self | None:
        _, sample, places = grouping.clusters
        if len(sample) < FEWEST_ROWS or not grouping.groups:
            return None
        # A few small groups among many other rows must not be drawn out of the map.
        kept = np.argsort(np.arange(len(sample)) / np.where(grouping.numbers[sample] < 0, 1, 4))
        rows, dots = sample[kept[:_MOST_DOTS]], collections.defaultdict(list)
        for row, (x, y) in zip(rows, _flat(places[kept[:_MOST_DOTS]]).tolist(), strict=True):
            text = grouping.texts[row][:_MOST_DOT_CHARACTERS]
            dots[int(grouping.numbers[row])].append(Dot(round(x), round(y), text))
        captions: dict[int, Dot] = {}
        for number in sorted(dots.keys() - {NO_GROUP}):
            name, (x, y) = grouping.groups[number].name, np.median([d[:2] for d in dots[number]], 0)
            reach = _LETTER_WIDTH * len(name) / 2
            caption = Dot(int(np.clip(x, reach, _WIDTH - reach)), int(y) - _LINE_HEIGHT // 2, name)
            if not any(_overlap(caption, other) for other in captions.values()):
                captions[number] = caption
        hues = [round(_GOLDEN_ANGLE * number) % 360 for number in range(len(grouping.groups))]
        return cls(dict(sorted(dots.items())), captions, hues)


def groups_values(grouping: Grouping | None) -> dict[str, object]:
    """Returns what `groups.html` shows."""
    groups = grouping.groups if grouping else []
    return {"groups": groups, "map": grouping and Map.of(grouping), "size": (_WIDTH, _HEIGHT)}


def groups_page(data: str, summary: str, grouping: Grouping) -> str:
    values = {"title": "Groups of rows", "data": data, "summary": summary, "drift": None}
    return render("unlabelled.html", values | groups_values(grouping))


def _flat(places: Float[np.ndarray, "dots width"]) -> Float[np.ndarray, "dots 2"]:
    from sklearn.manifold import TSNE

    # Without the noise, rows in the same place would be drawn as one dot.
    places = places + np.random.default_rng(0).normal(0, 0.03, places.shape)
    flat = TSNE(perplexity=min(30, len(places) / 4), max_iter=400, random_state=0)
    points = flat.fit_transform(places)
    points = (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-9)
    return _MARGIN + points * (_WIDTH - 2 * _MARGIN, _HEIGHT - 2 * _MARGIN)


def _overlap(one: Dot, other: Dot) -> bool:
    reach = _LETTER_WIDTH * (len(one.text) + len(other.text)) / 2
    return abs(one.x - other.x) < reach and abs(one.y - other.y) < _LINE_HEIGHT
