"""Keeps each answer of a language model as it arrives, so that none is paid for twice."""

import contextlib
import json
import os
import threading
from pathlib import Path
from typing import Any

from shorttext_jax.util.files import writing

JOURNAL = "llm_answers.jsonl"


class Journal:
    """Maps digests of questions to their answers, with a line of its file for each."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock, self.entries = path, threading.Lock(), dict[str, Any]()
        stored = path.read_bytes() if path.is_file() else b""
        for line in stored.splitlines():
            # A kill may have cut the last line short.
            with contextlib.suppress(ValueError, TypeError):
                key, value = json.loads(line)
                self.entries[key] = value
        self._start = "\n" if stored and not stored.endswith(b"\n") else ""

    def require_writable(self) -> None:
        with writing(self._path):
            self._path.open("a").close()

    def add(self, key: str, value: Any) -> None:
        with self._lock, writing(self._path), self._path.open("a", encoding="utf-8") as file:
            file.write(f"{self._start}{json.dumps([key, value])}\n")
            file.flush()
            os.fsync(file.fileno())
            self.entries[key], self._start = value, ""
