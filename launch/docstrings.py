"""Builds a real data set from SciPy's and NumPy's docstrings, which are already installed.

A function's summary line is the text, its subpackage is the label, and the rest of its docstring is
the context. The "See Also" sections give the graph.
"""

import importlib
import inspect
import re
from collections.abc import Iterator

import pyarrow as pa

_SCIPY = "fft integrate interpolate linalg ndimage optimize signal sparse spatial special stats"
_NUMPY = "ma polynomial strings"
_LABELS = [f"scipy.{name}" for name in _SCIPY.split()] + [
    f"numpy.{name}" for name in _NUMPY.split()
]
_INNER = {
    "scipy.signal": "windows",
    "scipy.sparse": "linalg csgraph",
    "scipy.spatial": "distance",
    "numpy.polynomial": "polynomial chebyshev hermite laguerre legendre",
}
_SEE_ALSO = re.compile(r"^See Also\n-+\n(.*?)(?=\n\n|\Z)", re.MULTILINE | re.DOTALL)


def docstring_tables() -> tuple[pa.Table, pa.Table]:
    """Returns the rows (id, text, label, context) and the edges (source, target)."""
    rows: dict[str, dict[str, str]] = {}
    texts = set()
    for label, name, docstring in _docstrings():
        paragraphs = docstring.split("\n\n")
        if re.match(r"[\w.]+\(.*\)", paragraphs[0], re.DOTALL):  # a signature, not a summary
            paragraphs = paragraphs[1:] or [""]
        text = " ".join(paragraphs[0].split())
        if text and text.casefold() not in texts:  # aliases would sit on both sides of the split
            texts.add(text.casefold())
            context = "\n\n".join(paragraphs[1:])
            rows[name] = {"id": name, "text": text, "label": label, "context": context}

    edges = [
        {"source": name, "target": target}
        for name, row in rows.items()
        for mention in _see_also(row["context"])
        for target in (mention, f"{name.rpartition('.')[0]}.{mention}")
        if target in rows and target != name
    ]
    return pa.Table.from_pylist(list(rows.values())), pa.Table.from_pylist(edges)


def _docstrings() -> Iterator[tuple[str, str, str]]:
    for label in _LABELS:
        inner_modules = [f"{label}.{inner}" for inner in _INNER.get(label, "").split()]
        for module_name in [label, *inner_modules]:
            module = importlib.import_module(module_name)
            for name in sorted(module.__all__):
                member = getattr(module, name)
                if callable(member) and (docstring := inspect.getdoc(member)):
                    yield label, f"{module_name}.{name}", docstring


def _see_also(docstring: str) -> list[str]:
    section = _SEE_ALSO.search(docstring)
    entries = re.findall(r"^\S.*?(?= :|$)", section[1], re.MULTILINE) if section else []
    return re.findall(r"[\w.]*\w", " ".join(entries))
