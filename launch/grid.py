"""Expands a study's flags into its runs, each with the flags that `train` would take."""

import collections
import itertools
import math
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from launch import train
from launch.cli import Given
from shorttext_jax.models import MODELS
from shorttext_jax.runs.study.trial import Place, Values
from shorttext_jax.training.config import ModelConfig
from shorttext_jax.util.errors import InputError, warn

_MAX_RUNS = 10_000
_GRAPH = ("edges", "interactions")
_SETTINGS = {flag.name for flag in train.SETTINGS} | {"feature_noise"}
_VARIABLE = _SETTINGS - {"seed", "fold"}

Axes = dict[str, list[str]]
Parse = Callable[[list[str]], Given]


class Entry(NamedTuple):
    """Describes one run: its place in the tables, its flags and its `--feature_noise`."""

    place: Place
    flags: Given
    noise: float


def grid(given: Given, parse: Parse) -> list[Entry]:
    """Returns the runs seed by seed, so that a study cut short still has one run in each cell."""
    settings = {name: value for name, value in given.items() if name in _SETTINGS}
    columns, tuned = _axes(given, "vary", parse), _axes(given, "tune", parse)
    cases = _cases(given, parse)
    if not cases:
        first = next((name for name in columns if name != "data"), None)
        varied = [f"{first}={','.join(columns.pop(first))}"] if first else []
        name = "" if first == "model" else first or given.get("model", "auto")
        cases = {name: {"vary": varied}}

    entries, used, overruled = [], set[str](), dict[Place, set[str]]()
    for (repeat, drawn), column, (case, case_flags) in itertools.product(
        _repeats(given), _product(columns), cases.items()
    ):
        for values in _product(_axes(case_flags, "vary", parse)):
            row = " ".join(filter(None, [case, *(_shown(*pair) for pair in values)]))
            fixed = {name: case_flags[name] for name in case_flags.keys() & _SETTINGS} | _parsed(
                values, parse
            )
            shared = _in_folder(settings | _parsed(column, parse) | drawn)
            config = MODELS[train.model_name(shared | fixed)].config()
            applying = {name: axis for name, axis in tuned.items() if _has(config, name)}
            kept = {name: value for name, value in shared.items() if _has(config, name)}
            used |= {*applying, *kept}
            for tuning in _product(applying | _axes(case_flags, "tune", parse)):
                place = Place(
                    case, row, tuple((n, _shown(n, v)) for n, v in column), tuning, repeat
                )
                flags = _in_folder(kept | fixed | _parsed(tuning, parse))
                entries.append(_checked(place, flags | {"model": config.name}))
                overruled[place] = kept.keys() & {*fixed, *dict(tuning)}
                _require_few(len(entries))
    if settings.get("encoder") == "none":
        used.add("encoder")  # A model with no encoder satisfies --encoder=none.
    if unused := sorted({*settings, *columns, *tuned} - used):
        raise InputError(f"No model of this study has --{unused[0]}.")
    names = collections.Counter(entry.place._replace(case="") for entry in entries)
    ((place, count),) = names.most_common(1)
    if count > 1:
        raise InputError(f"Two runs are both called {place}. Rename a case or a folder.")
    entries = _only(entries, given)
    for name in settings:
        having = [place for place, flags, _ in entries if name in flags]
        if having and all(name in overruled[place] for place in having):
            warn(
                f"--{name} has no effect, since each case sets its own. To change a case, give "
                f"it again, whole: --case='{having[0].case}: --flag=value ...'."
            )
    return entries


def axis_name(text: str) -> str:
    """Returns the NAME in `NAME=A,B,C`."""
    return text.partition("=")[0].strip().lstrip("-")


def _require_few(runs: int) -> None:
    if runs > _MAX_RUNS:
        raise InputError(f"A study has at most {_MAX_RUNS:,} runs. Vary less, or split it.")


def _axes(given: Given, flag: str, parse: Parse) -> Axes:
    """Returns the values of each `--vary` or `--tune`, by the name of the flag that it varies."""
    axes = {}
    for text in given.get(flag, ()):
        name, values = axis_name(text), list(map(str.strip, text.partition("=")[2].split(",")))
        if not all(values):
            raise InputError(f"Write --{flag}=NAME=A,B,C, not --{flag}={text}.")
        for value in values:
            parse([f"--{name}={value}"])
        if name not in _VARIABLE:
            raise InputError(f"--{flag} cannot take --{name}. For repeats, use --seeds or --folds.")
        axes[name] = list(dict.fromkeys(values))
    return axes


def _cases(given: Given, parse: Parse) -> dict[str, Given]:
    """Returns each `--case`'s flags, by its name."""
    cases = {}
    for text in given.get("case", ()):
        name, colon, flags = text.partition(":")
        if not (colon and name.strip()):
            raise InputError(f"Write --case='NAME: --flag=value ...', not --case={text}.")
        try:
            cases[name.strip()] = case_flags = parse(shlex.split(flags))
        except ValueError as error:
            raise InputError(f"In the case {name!r}: {error}") from None
        if other := case_flags.keys() - _VARIABLE - {"vary", "tune"}:
            raise InputError(f"In the case {name!r}: --{min(other)} is for the whole study.")
        if len(alike := [other for other, found in cases.items() if found == case_flags]) > 1:
            raise InputError(
                f"The cases {alike[0]!r} and {alike[1]!r} have the same flags. "
                "In a shell, quote each: --case='NAME: --flag=value'."
            )
    return cases


def _repeats(given: Given) -> list[tuple[str, Given]]:
    """Returns the caption and the flags of each pair of a seed and a fold."""
    seeds, folds, first = given.get("seeds", 1), given.get("folds", 0), given.get("seed", 0)
    if seeds < 1 or folds < 0 or folds == 1:
        raise InputError("--seeds must be at least 1, and --folds 0 or at least 2.")
    _require_few(seeds * folds or seeds)
    parts = [{"fold": f"{number}/{folds}"} for number in range(folds)] or [{}]
    repeats: list[Given] = [{"seed": first + n} | part for n in range(seeds) for part in parts]
    return [(", ".join(f"{k} {v}" for k, v in drawn.items()), drawn) for drawn in repeats]


def _product(axes: Axes) -> Iterator[Values]:
    _require_few(math.prod(map(len, axes.values())))
    return (tuple(zip(axes, found, strict=True)) for found in itertools.product(*axes.values()))


def _parsed(values: Values, parse: Parse) -> Given:
    return parse([f"--{name}={value}" for name, value in values]) if values else {}


def _shown(name: str, value: str) -> str:
    if name in ("top_classes", "sample_rows") and value == "0":
        return "all"
    return Path(value).name if name == "data" and not Path(value).suffix else value


def _in_folder(flags: Given) -> Given:
    """Replaces a folder in `--data` by its rows.parquet and, if it has one, its edges.parquet."""
    folder = Path(flags.get("data", ""))
    if not flags.get("data") or not folder.is_dir():
        return flags
    has_edges = not any(map(flags.get, _GRAPH)) and (folder / "edges.parquet").exists()
    graph = {"edges": str(folder / "edges.parquet")} if has_edges else {}
    return flags | {"data": str(folder / "rows.parquet")} | graph


def _has(config: type[ModelConfig], name: str) -> bool:
    """Tells whether a flag that is given to the whole study applies to this model."""
    if name in _GRAPH:
        return "graph" in config().uses
    if name == "feature_noise" or name not in train.MODEL_SETTINGS:
        return True
    field = config.__dataclass_fields__.get(name)
    return field is not None and name not in config.ignores and len(field.metadata["choices"]) != 1


def _checked(place: Place, flags: Given) -> Entry:
    """Returns the run's entry, or raises an error that names the run whose flags are wrong."""
    noise = flags.pop("feature_noise", 0.0)
    try:
        config = train.model_config(flags, None)
        train.subset_of(flags)
        if not 0 <= noise < math.inf:
            raise InputError(f"--feature_noise must be a number from 0 on, not {noise}.")
        if noise and not config.takes_noise:
            able = ", ".join(name for name, found in MODELS.items() if found.config().takes_noise)
            raise InputError(f"--feature_noise applies to {able}, not to {config.name}.")
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    return Entry(place, flags, noise)


def _only(entries: list[Entry], given: Given) -> list[Entry]:
    """Returns the entries that `--only` keeps, after checking it and `--reference`."""
    names = dict.fromkeys(name for place, *_ in entries for name in (place.case, place.row) if name)
    wanted = [name.strip() for name in ",".join(given.get("only", ())).split(",") if name.strip()]
    if unknown := [name for name in wanted if name not in names]:
        raise InputError(f"--only: there is no row {unknown[0]!r}. There are {', '.join(names)}.")
    reference, rows = given.get("reference"), dict.fromkeys(place.row for place, *_ in entries)
    if reference and reference not in rows:
        raise InputError(
            f"--reference: there is no row {reference!r}. There are {', '.join(rows)}."
        )
    return [e for e in entries if not wanted or {e.place.case, e.place.row} & set(wanted)]
