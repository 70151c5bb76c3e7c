"""Noticing a label that is really several labels, joined by a sign: `billing;urgent`."""

import collections
import re
from collections.abc import Sequence

from shorttext_jax.data.cells import NUMBER
from shorttext_jax.data.columns import shown
from shorttext_jax.data.options import NAMED_SIGNS
from shorttext_jax.util.errors import InputError

_LONG_SIGN = re.compile(r" [^\w\s]+ |([^\w\s])\1+")  # such as " - " and "::"
_LIST_SIGNS = "|;,#"  # which rarely stand inside one class's name
_INSIDE_CODES = ".-:_"  # as in 1.2 and 10-20


def check_joined(names: Sequence[str], known: Sequence[str], origin: str) -> list[str]:
    """Refuses labels of which many join others, and returns a note if only a few do.

    `known` are a model's or a list's classes, which are never taken for joined labels.
    """
    classes, new = {*names, *known}, sorted(set(names) - set(known))
    notes = []
    for sign in _signs(new):
        parts = {name: _parts(name, sign) for name in new if sign in name}
        joined = [name for name in parts if len(parts[name]) > 1 and parts[name] <= classes]
        many = 2 * len(joined) >= len(names) > 2 or (
            not known and len(joined) > 1 and 3 * len(joined) >= len(names)
        )
        # No class's name has a bar by chance, and it is what joins the labels that we write.
        if joined and (sign == "|" or many):
            raise InputError(
                f"{origin}: {_finding(joined, names, sign)}. Pass --label_separator={_typed(sign)}"
                " if such a row has several labels, or --exact_labels if each is one class."
            )
        if sign in _LIST_SIGNS:  # A label such as `urgent` may never stand alone.
            uses = collections.Counter(part for name in parts for part in parts[name])
            labels = classes | {part for part, count in uses.items() if count > 1}
            joined = [name for name in parts if len(parts[name]) > 1 and parts[name] <= labels]
        if joined and 2 * len(joined) >= len(parts):
            notes.append(
                f"{_finding(joined, names, sign)}; each is read as one class. Pass"
                f" --label_separator={_typed(sign)} if such a row has several labels"
            )
    return notes[:1]


def _signs(names: Sequence[str]) -> list[str]:
    """Returns every sign in the names but the `>` of a path, the shortest first."""
    signs = {sign for sign in set("".join(names)) if not sign.isalnum()}
    signs |= {found[0] for name in names for found in _LONG_SIGN.finditer(name)}
    return sorted((sign for sign in signs if ">" not in sign), key=lambda sign: (len(sign), sign))


def _parts(name: str, sign: str) -> set[str]:
    parts = {part.strip() for part in name.split(sign)} - {""}
    is_code = sign in _INSIDE_CODES and all(re.match(NUMBER, part) for part in parts)
    return {name} if is_code else parts


def _finding(joined: Sequence[str], names: Sequence[str], sign: str) -> str:
    return (
        f"{len(joined):,} of the {len(names):,} labels are other labels joined by {sign!r}, such as"
        f" {shown(joined[0])}"
    )


def _typed(sign: str) -> str:
    """Returns the sign as it is typed after `--label_separator=`."""
    return next((name for name, named in NAMED_SIGNS.items() if named == sign), repr(sign))
