"""Trains a model, or resumes its run."""

import dataclasses
import logging
import sys
from pathlib import Path

from launch import inputs
from launch.cli import Command, Flag, Given, flags_of
from launch.printing import metrics_lines
from shorttext_jax.config import ModelConfig
from shorttext_jax.data.options import DataOptions
from shorttext_jax.errors import InputError, warn
from shorttext_jax.models import MODELS, automatic_model

_log = logging.getLogger("launch")

_RUN = [
    Flag("workdir", str, "The run's folder. The same command resumes it.", True, is_path=True),
    Flag("model", str, f"{', '.join(MODELS)}, or auto, which asks if there is a graph. [auto]"),
    Flag("overwrite", bool, "Replace the run that the folder holds."),
    Flag("checkpoint_seconds", float, "The longest time between checkpoints. [30]"),
]


def train(given: Given) -> None:
    has_graph = any(given.get(name) for name in ("edges", "interactions"))
    config = _config(given, has_graph or given.get("format") == "amazon_meta")
    sources = {"data": given["data"], **inputs.graph_sources(given, config)}
    options = inputs.data_options(given, DataOptions())

    # Imported late, so that help and a mistyped flag are answered at once.
    from shorttext_jax.data.load import load_dataset
    from shorttext_jax.run import Run
    from shorttext_jax.training.workspace import Workspace

    data, summary = load_dataset(options=options, **sources)
    if "graph" in config.uses and data.links is None:
        raise InputError(f"{config.name} needs a graph. Pass --edges or --interactions.")
    _log.info("\n".join(summary.lines()))
    warn(*summary.warnings)

    folder = Path(given["workdir"])
    workspace = Workspace(folder, show_progress=True)
    workspace.checkpoint_seconds = given.get("checkpoint_seconds", workspace.checkpoint_seconds)
    # Absolute, so that config.flags repeats the run from any folder.
    sources = {
        name: source if source.startswith("tfds:") else str(Path(source).absolute())
        for name, source in sources.items()
    }
    _, metrics = Run(config, data, options, sources).execute(
        workspace, given.get("overwrite", False)
    )
    print(f"Trained {config.name}. The model and its figures are in {folder}.")
    print(*metrics_lines(metrics), sep="\n")


def _config(given: Given, has_graph: bool) -> ModelConfig:
    name = given.get("model", "auto")
    name = automatic_model(has_graph) if name == "auto" else name
    if name not in MODELS:
        raise InputError(f"--model must be auto or one of {', '.join(MODELS)}, not {name!r}.")
    own, settings = _fields(name), {}
    for other in MODELS:
        for setting in sorted(_fields(other).keys() & given.keys()):
            if setting not in own:
                raise InputError(f"--{setting} is a flag of {other}; {name} does not have it.")
            settings[setting] = given[setting]
    return MODELS[name]()(**settings)


def _fields(model: str) -> dict[str, dataclasses.Field]:
    return {field.name: field for field in dataclasses.fields(MODELS[model]())}


COMMAND = Command(
    "train",
    "Trains a model into a run's folder, or resumes it. Defaults are in brackets.",
    {
        "Run": inputs.SOURCES + _RUN,
        "Reading": inputs.OPTIONS,
        **{f"With --model={name}": flags_of(_fields(name).values()) for name in MODELS},
    },
    train,
)

if __name__ == "__main__":
    sys.exit(COMMAND.main())
