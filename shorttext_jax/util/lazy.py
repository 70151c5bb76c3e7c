"""Package exports that are imported on first use, so that importing a package stays cheap."""

import importlib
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
