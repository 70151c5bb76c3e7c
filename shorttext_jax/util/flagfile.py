"""Flag files: absl's format, read as people type it."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from shorttext_jax.util.errors import InputError

_LINE = re.compile(
    r"""(?P<flag>--?[\w-]+)
        (?: (?:\s*=|\s+(?![\s#]))
            (?: \s*(?P<quote>["'])(?P<quoted>.*)(?P=quote) | (?P<bare>.*?) )
        )?
        (?:\s+\#.*)?""",
    re.VERBOSE,
)


def read_flags(path: Path) -> Iterator[str]:
    """Yields an argument for each line, without comments, quotes or a byte-order mark."""
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except OSError as error:
        raise InputError(f"Cannot read the flag file {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"The flag file {path} is not UTF-8. Save it as UTF-8.") from error
    for number, line in enumerate(map(str.strip, lines), 1):
        if not line or line.startswith(("#", "//")):
            continue
        if not (match := _LINE.fullmatch(line)):
            raise InputError(f"{path}, line {number}: expected --name=value, not {line[:60]!r}.")
        if match["quote"]:
            yield f"{match['flag']}={match['quoted']}"
        else:
            yield match["flag"] + ("" if match["bare"] is None else f"={match['bare'].strip()}")


def format_flags(settings: Mapping[str, object]) -> str:
    """Returns the text of a flag file that `read_flags` turns back into the same values."""
    lines = []
    for name, value in settings.items():
        text = str(value).lower() if isinstance(value, bool) else str(value)
        lines.append(
            f'--{name}="{text}"\n' if re.search(r"""[\s#"']""", text) else f"--{name}={text}\n"
        )
    return "".join(lines)
