"""Passes inputs to a contender's process, through a file."""

import pickle
from pathlib import Path
from typing import Any


def save(folder: Path, **parts: Any) -> None:
    folder.mkdir(exist_ok=True)
    with (folder / "inputs.pickle").open("wb") as file:
        pickle.dump(parts, file, pickle.HIGHEST_PROTOCOL)


def saved(folder: Path) -> dict[str, Any]:
    with (folder / "inputs.pickle").open("rb") as file:
        return pickle.load(file)
