"""Trains a model, or resumes its run."""

import contextlib
import dataclasses
import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from launch import inputs
from launch.cli import Command, Flag, Given, flags_of
from launch.printing import metrics_lines
from shorttext_jax.config import ModelConfig
from shorttext_jax.data.options import DataOptions
from shorttext_jax.errors import InputError, warn
from shorttext_jax.models import MODELS, automatic_model

if TYPE_CHECKING:
    from shorttext_jax.data.dataset import Dataset
    from shorttext_jax.origin import Origin

_log = logging.getLogger("launch")

_RUN = [
    Flag("workdir", str, "The run's folder. The same command resumes it.", True, is_path=True),
    Flag("model", str, f"{', '.join(MODELS)}, or auto, which asks if there is a graph. [auto]"),
    Flag("init_from", str, "An earlier run to start from. New classes are added.", is_path=True),
    Flag("tensorboard", bool, "Write the learning curves to the folder's tensorboard/ too."),
    Flag("overwrite", bool, "Replace the run that the folder holds."),
    Flag("checkpoint_seconds", float, "The longest time between checkpoints. [30]"),
]


def train(given: Given) -> None:
    folder, origin = Path(given["workdir"]), None
    if given.get("init_from"):
        from shorttext_jax.origin import Origin

        origin = Origin.open(Path(given["init_from"]), folder)
    config = _config(given, origin.model.config if origin else None)
    sources = {"data": given["data"], **inputs.graph_sources(given, config)}
    options = inputs.data_options(given, origin.model.options if origin else DataOptions())

    # Imported late, so that help and a mistyped flag are answered at once.
    from shorttext_jax.run import Run
    from shorttext_jax.training.tensorboard import Curves
    from shorttext_jax.training.workspace import Workspace

    data = _dataset(config, sources, options, origin)
    sources |= {"init_from": given["init_from"]} if origin else {}
    # Absolute, so that config.flags repeats the run from any folder.
    sources = {
        name: source if source.startswith("tfds:") else str(Path(source).absolute())
        for name, source in sources.items()
    }
    run = Run(config, data, options, sources, origin.model.label_type if origin else "str", origin)
    with contextlib.closing(Curves(folder / "tensorboard")) as curves:
        workspace = Workspace(folder, show_progress=True)
        workspace.checkpoint_seconds = given.get("checkpoint_seconds", workspace.checkpoint_seconds)
        workspace.on_history = curves if given.get("tensorboard") else None
        _, metrics = run.execute(workspace, given.get("overwrite", False))
    print(f"Trained {config.name}. The model is in {folder}; open {folder / 'report.html'}.")
    print(*metrics_lines(metrics), sep="\n")


def _dataset(
    config: ModelConfig, sources: dict[str, str], options: DataOptions, origin: "Origin | None"
) -> "Dataset":
    from shorttext_jax.data.assemble import assemble
    from shorttext_jax.data.load import read_training_files

    table, links = read_training_files(options=options, **sources)
    data, summary = assemble(table, options, None if origin else links)
    if "graph" in config.uses and data.links is None and not origin:
        raise InputError(f"{config.name} needs a graph. Pass --edges or --interactions.")
    _log.info("\n".join(summary.lines()))
    warn(*summary.warnings)
    return origin.extend(config, data, links) if origin else data


def _config(given: Given, earlier: ModelConfig | None) -> ModelConfig:
    """The given flags, over the earlier model's settings or else the defaults."""
    has_graph = (
        any(map(given.get, ("edges", "interactions"))) or given.get("format") == "amazon_meta"
    )
    if (name := given.get("model", "auto")) == "auto":
        name = earlier.name if earlier else automatic_model(has_graph)
    if name not in MODELS:
        raise InputError(f"--model must be auto or one of {', '.join(MODELS)}, not {name!r}.")
    own = _fields(name)
    settings = dataclasses.asdict(earlier) if earlier and earlier.name == name else {}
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
