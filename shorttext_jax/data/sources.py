"""Finding files and opening them. Every failure becomes an error that says what to do."""

import codecs
import contextlib
import glob
import gzip
import io
import os
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from shorttext_jax.util.errors import InputError

MAX_LINE_BYTES = 16_000_000

_ADVICE = (
    "Name its encoding, as in --encoding=cp1252 or --encoding=utf-16, or save it as UTF-8."
    " A Parquet or Excel file needs its own extension."
)


def expanded(name: str) -> Path:
    """Returns the path with `~` replaced by the home folder."""
    return Path(os.path.expanduser(name))  # noqa: PTH111 - Path.expanduser raises on "~name"


def matching(pattern: str) -> list[Path]:
    """Returns the file of exactly this name, or else the sorted paths that match it as a glob."""
    path = expanded(pattern)
    if os.path.lexists(path):
        return [path]
    if "\0" in pattern:
        return []
    # The folders that exist are no pattern, though their names may hold brackets.
    root = next(folder for folder in path.parents if os.path.isdir(folder))  # noqa: PTH112
    names = glob.glob(str(path.relative_to(root)), root_dir=root, recursive=True)  # noqa: PTH207
    return [root / name for name in sorted(names)]


def includes(pattern: str, path: Path) -> bool:
    """Returns whether reading `pattern` would read `path`, under any name, now or once written."""
    found = [match for match in matching(pattern) if match.exists()]
    inside = path.resolve().parents if expanded(pattern).is_dir() else ()
    places = [path, *inside] if path.exists() or path.suffix == ".parquet" else []
    return any(match.samefile(place) for match in found for place in places if place.exists())


def find_files(pattern: str) -> list[Path]:
    """Returns the files that a path or a glob names. Finding none is an error.

    A folder gives its Parquet parts or, if it has none, is returned as it is.
    """
    if not pattern:
        raise InputError("No data was given. Name a file with --data.")
    if re.match(r"[A-Za-z][\w+]+://", pattern):
        raise InputError(f"{pattern} is a URL. Download the file and give its path.")
    paths = matching(pattern)
    if not paths:
        raise InputError(f"{pattern}: no such file. Check the path.")
    with reading(paths[0]):
        if paths == [folder := expanded(pattern)] and folder.is_dir():
            parts = [*folder.glob("*.parquet"), *folder.glob("*=*/**/*.parquet")]
            return sorted(part for part in parts if not part.name.startswith((".", "_"))) or paths
        files = [path for path in paths if not path.is_dir()]
        if not files:
            example = paths[0] / "*.csv"
            raise InputError(f"{paths[0]} is a folder. Name a file, or a glob such as '{example}'.")
        for path in files:
            if not path.is_file():
                raise InputError(f"{path} is a pipe, a device or a broken link. Name a file.")
    return files


def in_natural_order(pattern: str) -> list[Path]:
    """Returns the files with their numbers in order, so `review2` comes before `review10`."""

    def key(path: Path) -> str:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path.with_suffix("")))

    return sorted(find_files(pattern), key=key)


def extension(path: Path) -> str:
    """Returns the extension that names the format, such as ".csv" for "News.CSV.gz"."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns a failure to read `path` inside this block into an `InputError`."""
    try:
        yield
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(
            f"{path} is not a whole gzip file ({error}). Download or compress it again."
        ) from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error


@contextlib.contextmanager
def open_bytes(path: Path) -> Iterator[Any]:
    with reading(path), gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as raw:
        yield raw


@contextlib.contextmanager
def open_text(path: Path, encoding: str, *, document: bool = False) -> Iterator[IO[str]]:
    """Opens a file as text, without a byte-order mark and with `\\n` for every line break.

    A line's length is limited. A JSON `document` may be one line, so there the limit applies to
    each string instead.
    """
    codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    try:
        with open_bytes(path) as raw:
            yield io.TextIOWrapper(io.BufferedReader(_Bounded(raw, path, document), 1 << 16), codec)
    except UnicodeError as error:
        raise InputError(
            f"{path}{_undecodable_line(path, codec)} is not {encoding} text. {_ADVICE}"
        ) from error


class _Bounded(io.RawIOBase):
    """Passes bytes on, and refuses an endless line before it fills the memory."""

    def __init__(self, raw: IO[bytes], path: Path, document: bool) -> None:
        self._raw, self._path, self._document = raw, path, document
        self._unbroken, self._line, self._last = 0, 1, b" "

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        block = self._raw.read(len(buffer))
        buffer[: len(block)] = block
        end = max(block.rfind(b"\n"), block.rfind(b"\r"))
        if self._document:
            end = max(end, (self._last + block).replace(b'\\"', b"__")[1:].rfind(b'"'))
            self._last = block[-1:]
        self._unbroken = self._unbroken + len(block) if end < 0 else len(block) - end
        self._line += block.count(b"\n")
        if self._unbroken > MAX_LINE_BYTES:
            raise InputError(
                f"{self._path}, line {self._line}: {'a value' if self._document else 'the row'} is"
                f" longer than {MAX_LINE_BYTES:,} bytes. Shorten it."
            )
        return len(block)


def read_start(path: Path, encoding: str) -> str:
    """Returns enough of a text file to tell its layout. An empty or binary file is an error."""
    with open_text(path, encoding) as stream:
        start = stream.read(1 << 18)
    if "\0" in start[:4] or start[:200].count("\0") > 8:  # UTF-16, or not text at all
        raise InputError(f"{path} is not {encoding} text. {_ADVICE}")
    if not start.strip():
        raise InputError(f"{path} is empty. Name a file that has rows.")
    return start


def _undecodable_line(path: Path, codec: str) -> str:
    """Returns ", line N," for the first line that cannot be decoded, or "" if none is found."""
    with contextlib.suppress(UnicodeError), open_bytes(path) as raw:
        for number, line in enumerate(io.TextIOWrapper(raw, codec, "surrogateescape"), 1):
            if re.search("[\udc80-\udcff]", line):
                return f", line {number},"
    return ""
