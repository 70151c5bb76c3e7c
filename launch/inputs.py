"""The flags that say which rows to read, and how."""

import dataclasses
import importlib.util
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from launch.cli import Flag, Given, flags_of
from shorttext_jax.data.options import DataOptions
from shorttext_jax.training.config import ModelConfig
from shorttext_jax.util.errors import InputError

if TYPE_CHECKING:
    from shorttext_jax.inference.classifier import Classifier
    from shorttext_jax.inference.labeller import Choice, Labeller

SOURCES = [
    Flag("data", str, "A file, a folder, a glob, or tfds:NAME.", required=True, is_path=True),
    Flag("edges", str, "A table of source, target and optional weight, by id.", is_path=True),
    Flag("interactions", str, "A log of id, item and optional count.", is_path=True),
]
HELD_OUT = [
    Flag("validation_data", str, "The validation rows, as a file of their own.", is_path=True),
    Flag("test_data", str, "The test rows, as a file of their own.", is_path=True),
]
CORRECTIONS = Flag(
    "corrections",
    str,
    "A reviewed file, or a glob of several, whose labels replace those of --data.",
    is_path=True,
)
SAVED_MODEL = Flag("workdir", str, "The folder of a run or a saved model.", True, is_path=True)
TOP_K = Flag("top_k", int, "Also give label_2, probability_2 and so on, up to this rank. [1]")
THRESHOLDS = [
    Flag("threshold", float, "Leave a label empty below this probability, and add best_guess."),
    Flag(
        "target_precision",
        float,
        "Choose that threshold on the run's validation rows, so that this share of the labels "
        "given is right, such as 0.95.",
    ),
    Flag("back_off", bool, "With either: give the deepest node of the tree that is sure enough."),
]
READING: tuple[str, ...] = (
    "format",
    "encoding",
    "sheet",
    "columns",
    "separator",
    "text_column",
    "text_columns",
    "id_column",
)
READING += ("edge_columns", "interaction_columns")
_LABEL_SOURCES = ("label_column", "label_columns", "path_columns")
LABELS = (*_LABEL_SOURCES, "label_separator", "multi_label", "exact_labels")
OPTIONS = flags_of(dataclasses.fields(DataOptions))


def options_as_trained(*names: str) -> list[Flag]:
    """Returns these reading flags without defaults, for a command that takes them from the run."""
    fields = [field for field in dataclasses.fields(DataOptions) if field.name in names]
    return [Flag(field.name, type(field.default), field.metadata["help"]) for field in fields]


def data_options(given: Given, base: DataOptions) -> DataOptions:
    """Returns `base` with the reading flags that the user gave."""
    chosen = {flag.name: given[flag.name] for flag in OPTIONS if flag.name in given}
    replaced: Given = {"learn_from_test": False} if "test_share" in chosen else {}
    # A flag that names the text or the labels sets aside the other ways in which the run did.
    for single, *several in (("text_column", "text_columns"), _LABEL_SOURCES):
        if chosen.keys() & {single} or any(map(chosen.get, several)):
            replaced |= dict.fromkeys(several, "")
    return dataclasses.replace(base, **replaced | chosen)


def options_for(given: Given, model: "Classifier", data: str) -> DataOptions:
    """Returns how to read a new file: as the model's training file was, but for the given flags.

    The training file's `--columns` and `--separator` apply only if the new file has the same
    layout. Its labels may be the classes' names, or labels that they had before a class map.
    """
    options = dataclasses.replace(data_options(given, model.options), aliases=model.aliases)
    if not (options.columns or options.separator) or given.keys() & {"columns", "separator"}:
        return options
    from shorttext_jax.data.load import as_trained

    if as_trained(data, options, model.classes):
        print(f"Reading with --columns={options.columns}, as in training.", file=sys.stderr)
        return options
    return dataclasses.replace(options, columns="", separator="")


def check_output(given: Given, output: str) -> None:
    """Refuses a file that this command reads, or that belongs to a run."""
    from shorttext_jax.data import write
    from shorttext_jax.runs import run_files

    write.check_output(output, [given.get(flag.name, "") for flag in SOURCES])
    run_files.require_unprotected(Path(output), Path(given["workdir"]))


def require_new(given: Given, path: Path | str) -> None:
    """Refuses to replace a file that people edit, unless `--overwrite` is given."""
    if os.path.lexists(path) and not given.get("overwrite"):
        raise InputError(
            f"{path} exists, and may hold someone's edits. Choose another --output, or pass"
            " --overwrite."
        )


def labeller(given: Given, choice: "Choice") -> "Labeller":
    """Loads the saved model, with the threshold and back-off that `choice` asks for."""
    from shorttext_jax.inference.labeller import Labeller
    from shorttext_jax.runs.model_folder import load_model

    model = load_model(Path(given["workdir"]))
    if "jax" in sys.modules and not given.get("ray"):  # Many models predict without it.
        from shorttext_jax.util import devices

        devices.announce()
    return Labeller.of(model, choice)


def require_extra(extra: str, use: str, *modules: str) -> None:
    """Refuses to go on unless the `modules` of an optional extra are installed."""
    if not all(map(importlib.util.find_spec, modules)):
        raise InputError(f'{use} needs more packages. In the checkout: pip install ".[{extra}]"')


def graph_sources(given: Given, config: ModelConfig) -> dict[str, str]:
    """Returns `--edges` and `--interactions` where given, and refuses them for a text model."""
    sources = {name: given[name] for name in ("edges", "interactions") if given.get(name)}
    if sources and "graph" not in config.uses:
        raise InputError(f"--{min(sources)} does not apply to {config.name}, which uses no graph.")
    return sources
