"""Runs a grid of settings over seeds or folds, and compares them."""

import functools
import itertools
import logging
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from launch import train
from launch.cli import Command, Flag, Given, expanded
from launch.grid import Entry, axis_name, grid
from shorttext_jax.evaluation.names import STUDY_FIGURES
from shorttext_jax.runs.study.trial import Place, Trial
from shorttext_jax.util.errors import EncoderError, InputError, warn

if TYPE_CHECKING:
    from shorttext_jax.runs.run import Run
    from shorttext_jax.runs.study.store import Store

_log = logging.getLogger("launch")

_MENTION = re.compile(r"\0--?(?:(vary|tune)[=\0]\s*-*)?(\w+)")
_PLOTS, _OF_PACS = (
    ("bars", "lines", "gains", "curves"),
    ("head_weights", "context_words", "attention"),
)
_GRID = [
    Flag("case", list, "'NAME: --flag=value ...' is a row of the tables. Repeat it for each."),
    Flag(
        "vary",
        list,
        "NAME=A,B,C makes a column for each value. Inside a --case it makes rows, and so "
        "does the first --vary of a study that has no cases.",
    ),
    Flag("tune", list, "NAME=A,B,C tries each, and reports the best on validation rows."),
    Flag("tune_once", bool, "Tune on the first seed and fold, and repeat only the best."),
    Flag("seeds", int, "Repeat each cell with this many seeds, from --seed on. [1]"),
    Flag("folds", int, "Test on each of this many folds, in place of the data's split."),
    Flag("feature_noise", float, "Deviation of Gaussian noise on the features at test time."),
    Flag("only", list, "Keep these rows or cases. Join them by commas, or repeat it."),
]
_OUTPUT = [
    Flag("workdir", str, "Where the tables and plots go. The same command resumes.", is_path=True),
    Flag("store", str, "Where the runs go, if studies are to share them. [workdir]", is_path=True),
    Flag("dry_run", bool, "Print the runs, without reading any data."),
    Flag("train", bool, "--notrain makes the tables from the runs that have finished."),
    Flag("reference", str, "The row that the others are tested against. [the first]"),
    Flag("figures", str, f"A table for each of: {', '.join(STUDY_FIGURES)}. [accuracy]"),
    Flag("plots", str, f"Any of {', '.join(_PLOTS + _OF_PACS)}. [bars]"),
]


class _Study(Command):
    def parse(self, arguments: list[str]) -> Given:
        """Parses the flags. Of `--NAME` and `--vary=NAME=…`, the one given later applies."""
        given, arguments = super().parse(arguments), expanded(arguments)
        # How each flag was last given: "vary", "tune", or "" for plainly.
        last = {}
        for how, name in _MENTION.findall("\0".join(["", *arguments])):
            last[name if how or name in given else name.removeprefix("no")] = how
        for how in given.keys() & {"vary", "tune"}:
            given[how] = [axis for axis in given[how] if last.get(axis_name(axis), how) == how]
        return {name: value for name, value in given.items() if not last.get(name)}


def study(given: Given) -> int:
    figures = _listed(given, "figures", tuple(STUDY_FIGURES), "accuracy")
    plots = _listed(given, "plots", _PLOTS + _OF_PACS, "bars")
    entries = grid(given, COMMAND.parse)
    if set(plots) & set(_OF_PACS):
        from pacs_jax.inspection import require_inspectable

        require_inspectable(train.model_config(entries[0].flags, None))
    if given.get("dry_run"):
        for place, flags, _ in entries:
            print(f"{place}\n    {' '.join(f'--{name}={value}' for name, value in flags.items())}")
        if given.get("tune_once"):
            print("After the first seed and fold, each cell runs only its best --tune values.")
        print(f"Runs: {len(entries):,}")
        return 0
    if not given.get("workdir") or not all(entry.flags.get("data") for entry in entries):
        raise InputError("--workdir and --data are required, unless you pass --dry_run.")

    from shorttext_jax.runs.study.summary import Summary
    from shorttext_jax.runs.study.tables import require_own_results, write_results

    folder = Path(given["workdir"])
    require_own_results(folder, plots)
    trials = _trials(entries, given)
    if all(trial.status == "not run" for trial in trials):
        raise InputError("None of these runs has finished. --notrain needs the study's own flags.")
    rows = {trial.place.row for trial in trials}
    summary = Summary(trials, given["reference"] if given.get("reference") in rows else "")
    print(write_results(summary, figures, folder))
    failed = [trial for trial in trials if trial.error]
    for trial in failed:
        print(f"{trial.place}: {trial.status}. {trial.error}", file=sys.stderr)
    for name in plots:
        _plot(name)(summary, figures, folder)
    print(f"The tables and plots are in {folder}.")
    return 1 if failed else 0


def _listed(given: Given, flag: str, choices: tuple[str, ...], default: str) -> list[str]:
    names = [name.strip() for name in (given.get(flag) or default).split(",")]
    if unknown := [name for name in names if name not in choices]:
        raise InputError(f"--{flag} takes {', '.join(choices)}, not {unknown[0]!r}.")
    return names


def _plot(name: str) -> Callable[..., None]:
    if name in _OF_PACS:
        from pacs_jax import inspection

        return getattr(inspection, name)
    from shorttext_jax.runs.study import plots

    return getattr(plots, name)


def _trials(entries: list[Entry], given: Given) -> list[Trial]:
    """Trains or finds each run, and returns the results in the order of the grid."""
    from shorttext_jax.runs.building import read_inputs
    from shorttext_jax.runs.study.store import Store
    from shorttext_jax.runs.study.summary import Summary
    from shorttext_jax.util import devices

    plan = functools.partial(train.planned_run, read=functools.lru_cache(4)(read_inputs))
    # A wrong file or column, or a missing graph, stops the study at once.
    kinds = {tuple(map(e.flags.get, ("model", "data", "edges"))): e for e in entries}
    for entry in kinds.values():
        plan({name: value for name, value in entry.flags.items() if name not in train.SUBSET})
    folder = Path(given.get("store") or given["workdir"])
    store, found = Store(folder), dict[int, Trial]()

    def complete(wanted: Callable[[Place], bool]) -> list[Trial]:
        # The first pass leaves out what another process is training, so several can share a store.
        for wait, (number, entry) in itertools.product((False, True), enumerate(entries)):
            if number not in found and wanted(entry.place):
                title = f"[{number + 1}/{len(entries)}] {entry.place}"
                if trial := _trial(entry, title, plan, store, given.get("train", True), wait):
                    found[number] = trial
        return [found[number] for number in sorted(found)]

    devices.announce()
    if given.get("tune_once"):
        first = Summary(complete(lambda place: place.repeat == entries[0].place.repeat))
        trials = complete(first.has_chosen)
    else:
        trials = complete(lambda _: True)
    if store.under_other_code:
        warn(f"{len(store.under_other_code)} runs in {folder} were trained under other code.")
    return trials


def _trial(
    entry: Entry,
    title: str,
    plan: Callable[[Given], "Run"],
    store: "Store",
    may_train: bool,
    wait: bool,
) -> Trial | None:
    """Returns one run's results or failure, or None if another process is training it."""
    place, flags, noise = entry
    try:
        run = plan(flags)
        if (trial := store.finished(place, run, noise)) or not may_train:
            _log.info("%s: %s", title, "finished earlier" if trial else "not run")
            return trial or Trial(place, "not run")
        _log.info("\n%s", title)
        return store.complete(place, run, noise, wait=wait)
    except EncoderError as error:
        return Trial(place, "could not be tested", error=str(error))
    except Exception as error:  # whatever it is, the other runs go on
        _log.error("failed: %s", error, exc_info=not isinstance(error, InputError))
        return Trial(place, "failed", error=str(error) or repr(error))


COMMAND = _Study(
    "study",
    "Trains a grid of settings over seeds or folds, and writes tables and plots. It also takes "
    "launch.train's flags for data and models: each goes to the models that have it.",
    {
        "Grid": [Flag("data", str, "A file, or a folder with rows.parquet.", is_path=True), *_GRID],
        "Output": _OUTPUT,
        "As in launch.train": [flag for flag in train.SETTINGS if flag.name != "data"],
    },
    study,
    folded={"As in launch.train": ""},
    on_interrupt="Interrupted. The same command resumes.",
)

if __name__ == "__main__":
    sys.exit(COMMAND.main())
