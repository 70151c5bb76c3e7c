"""Putting off imports, so that importing a package and starting a command stay quick."""

import importlib
import sys
from collections.abc import Callable
from typing import Any


def exports(package: str, names: list[str], modules: list[str]) -> Callable[[str], Any]:
    """Returns a module's `__getattr__`, which finds each name in the first module that has it."""

    def get(name: str) -> Any:
        for module in modules if name in names else ():
            if found := getattr(importlib.import_module(f"{package}.{module}"), name, None):
                return found
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return get


class _PandasHider:
    """An import hook that makes pandas look as if it were not installed."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def keep_arrow_from_importing_pandas() -> None:
    """Saves a quarter of a second and 30 MB, in a process that never gives Arrow a pandas value.

    Arrow looks for pandas only once, as it makes its first array. Other code can still import it.
    """
    import pyarrow as pa

    sys.meta_path.insert(0, hider := _PandasHider())
    try:
        pa.array([])
    finally:
        sys.meta_path.remove(hider)
