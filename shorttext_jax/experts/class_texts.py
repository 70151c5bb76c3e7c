"""The classes' paths, names and descriptions, as texts that a model can read."""

from shorttext_jax.data.dataset import Dataset


def class_paths(data: Dataset) -> list[tuple[str, ...]]:
    """Returns each class's path in the tree. A class that has none is a path of one step."""
    paths = data.taxonomy or [()] * len(data.classes)
    return [path or (name,) for name, path in zip(data.classes, paths, strict=True)]


def class_texts(data: Dataset, steps: int) -> list[str]:
    """Returns the last `steps` steps of each class's path, as words."""
    return [" ".join(path[-steps:]).replace("_", " ") for path in class_paths(data)]


def class_descriptions(data: Dataset) -> dict[int, str]:
    """Returns "name: description" for each class that has a description, by its number."""
    names = zip(data.classes, class_texts(data, 1), strict=True)
    return {
        label: f"{words}: {description}"
        for label, (name, words) in enumerate(names)
        if (description := data.descriptions.get(name))
    }
