"""Rasa's YAML: a list of examples for each intent."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from shorttext_jax.data import sources
from shorttext_jax.data.columns import Batch, Column
from shorttext_jax.data.readers.lines import unnamed_batches
from shorttext_jax.util.errors import InputError

MAX_CHARACTERS = 50_000_000

# [words](entity), [words]{"entity": ...} and [words][{...}, {...}]
_ENTITY = re.compile(r"\[([^\[\]]+)\](?:\([^()]*\)|\{[^{}]*\}|\[\s*\{[^\[\]]*\}\s*\])")


def read_rasa(path: Path, columns: Sequence[Column], encoding: str) -> Iterator[Batch]:
    import yaml

    with sources.open_text(path, encoding) as stream:
        content = stream.read(MAX_CHARACTERS + 1)
    if len(content) > MAX_CHARACTERS:
        raise InputError(f"{path} is longer than {MAX_CHARACTERS:,} characters. Split it.")
    try:
        # This loader builds only strings, lists and dicts, so the intent `no` is not False.
        items = yaml.load(content, yaml.BaseLoader)["nlu"]
        records = [
            {"text": _ENTITY.sub(r"\1", text), "label": item["intent"]}
            for item in {id(item): item for item in items}.values()
            if "intent" in item
            for text in _examples(item.get("examples", ""))
        ]
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    except (LookupError, TypeError, AttributeError):
        raise InputError(
            f"{path} is not in Rasa's layout: under `nlu`, items with `intent` and `examples`."
        ) from None
    return unnamed_batches(enumerate(records, 1), columns, path, "example")


def _examples(examples: Any) -> list[str]:
    if isinstance(examples, str):
        texts = [line.strip().removeprefix("-") for line in examples.split("\n")]
    else:
        texts = [item["text"] if isinstance(item, dict) else item for item in examples]
    return [text.strip() for text in texts if text.strip()]
