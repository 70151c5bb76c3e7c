"""The classes' paths, names, descriptions and synonyms, as texts that a model can read."""

import numpy as np
from scipy import sparse

from shorttext_jax.data.dataset import Dataset


def class_paths(data: Dataset) -> list[tuple[str, ...]]:
    """Returns each class's path in the tree. A class that has none is a path of one step."""
    paths = data.taxonomy or [()] * len(data.classes)
    return [path or (name,) for name, path in zip(data.classes, paths, strict=True)]


def class_parents(data: Dataset) -> sparse.csr_array:
    """Returns classes × parents, in which a class with no parent has an empty row."""
    paths, numbers = class_paths(data), dict[tuple[str, ...], int]()
    columns = [numbers.setdefault(path[:-1], len(numbers)) for path in paths]
    has_parent = np.array([len(path) > 1 for path in paths], np.float32)
    return sparse.csr_array((has_parent, (np.arange(len(paths)), columns)))


def class_texts(data: Dataset, steps: int) -> list[str]:
    """Returns the last `steps` steps of each class's path, as words. A name replaces a code."""
    return [
        " ".join((*path[:-1], data.names.get(label, path[-1]))[-steps:]).replace("_", " ")
        for label, path in zip(data.classes, class_paths(data), strict=True)
    ]


def class_descriptions(data: Dataset) -> dict[int, str]:
    """Returns "name: description" for each class that has a description, by its number."""
    if not any(data.descriptions.values()):
        return {}
    names = zip(data.classes, class_texts(data, 1), strict=True)
    return {
        label: f"{words}: {description}"
        for label, (name, words) in enumerate(names)
        if (description := data.descriptions.get(name))
    }


def further_texts(data: Dataset) -> tuple[list[str], list[int]]:
    """Returns the classes' descriptions and then their synonyms, and the class of each."""
    pairs = [
        *class_descriptions(data).items(),
        *(
            (n, text)
            for n, label in enumerate(data.classes)
            for text in data.synonyms.get(label, ())
        ),
    ]
    return [text for _, text in pairs], [label for label, _ in pairs]
