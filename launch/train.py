"""Trains a model, or resumes its run."""

import contextlib
import dataclasses
import difflib
import logging
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from launch import inputs
from launch.cli import Command, Flag, Given, flags_of
from launch.printing import metrics_lines, student_advice
from shorttext_jax.data.options import DataOptions, Subset
from shorttext_jax.models import BASELINES, MODELS, automatic_model
from shorttext_jax.training.config import ModelConfig
from shorttext_jax.util.errors import InputError, warn

if TYPE_CHECKING:
    from shorttext_jax.data.corrections import EarlierCorrections
    from shorttext_jax.data.dataset import Dataset, LinkTables
    from shorttext_jax.data.kept_corrections import Correction
    from shorttext_jax.runs.origin import Origin
    from shorttext_jax.runs.run import Run

_log = logging.getLogger("launch")

TEACHER = Flag("teacher", str, "The run that --model=student learns from.", is_path=True)
_DATA = [
    dataclasses.replace(inputs.SOURCES[0], required=False),
    Flag(
        "classes",
        str,
        "A table of label, and optionally description and label_path; or a name a line. --data "
        "then needs no labels, or may be left out.",
        is_path=True,
    ),
    inputs.CORRECTIONS,
    *inputs.SOURCES[1:],
    *inputs.HELD_OUT,
]
_MODEL = [
    Flag("model", str, f"{', '.join(MODELS)}, or auto, which asks if there is a graph. [auto]"),
    Flag("init_from", str, "An earlier run to start from. New classes are added.", is_path=True),
    TEACHER,
]
RUN = [
    Flag("workdir", str, "The run's folder. The same command resumes it.", True, is_path=True),
    Flag("tensorboard", bool, "Write the learning curves to the folder's tensorboard/ too."),
    Flag("overwrite", bool, "Replace the run that the folder holds. Its corrections stay."),
    Flag("checkpoint_seconds", float, "The longest time between checkpoints. [30]"),
    Flag(
        "bfloat16", bool, "Multiply matrices in bfloat16 while training; on a CPU, only a BERT's."
    ),
]
_CLUSTER = [
    Flag("distributed", bool, "Join the job's other processes, as Slurm or Open MPI lists them."),
    Flag("coordinator", str, "Without those: HOST:PORT of process 0, the same for all."),
    Flag("processes", int, "How many processes there are."),
    Flag("process_id", int, "This one's number, from 0."),
]


def train(given: Given) -> None:
    if not (given.get("data") or (given.get("classes") and not given.get("teacher"))):
        raise InputError(f"--data is required, or else --classes. {inputs.SOURCES[0].help}")
    if not (given.get("distributed") or given.keys() & {"coordinator", "processes", "process_id"}):
        return _train(given)
    if not 0 <= given.get("process_id", 0) < given.get("processes", sys.maxsize):
        raise InputError("--process_id must be at least 0, and below --processes.")
    from shorttext_jax.training import cluster

    with cluster.joined(*map(given.get, ("coordinator", "processes", "process_id"))):
        return _train(given)


def _train(given: Given) -> None:
    folder = Path(given["workdir"])
    run = planned_run(given, _origin(given, folder))

    from shorttext_jax.runs.tensorboard import Curves
    from shorttext_jax.training import cluster
    from shorttext_jax.training.workspace import Workspace
    from shorttext_jax.util import devices

    devices.announce()
    with (
        contextlib.closing(Curves(folder / "tensorboard")) as curves,
        devices.multiplying_in(bfloat16=given.get("bfloat16", False)),
    ):
        workspace = Workspace(folder, show_progress=cluster.is_first())
        workspace.checkpoint_seconds = given.get("checkpoint_seconds", workspace.checkpoint_seconds)
        workspace.on_history = curves if given.get("tensorboard") and cluster.is_first() else None
        _, metrics = run.execute(workspace, given.get("overwrite", False))
    if cluster.is_first():
        print(
            f"Trained {run.config.name}. The model is in {folder}; open {folder / 'report.html'}."
        )
        for line in metrics_lines(metrics):
            print(line)
        if advice := student_advice(metrics, run.config.encoder):
            print(advice)


def _origin(given: Given, folder: Path) -> "Origin | None":
    if given.get("teacher"):
        if given.get("init_from") or given.get("model", "auto") not in ("auto", "student"):
            raise InputError("--teacher trains a student. Leave out --model and --init_from.")
        from shorttext_jax.student.teacher import Teacher

        return Teacher.open(Path(given["teacher"]), folder)
    if given.get("init_from"):
        from shorttext_jax.runs.origin import Origin

        return Origin.open(Path(given["init_from"]), folder)
    return None


def read_dataset(
    options: DataOptions,
    known: tuple[str, ...],
    graph_model: str,
    taught: bool,
    earlier: "EarlierCorrections | None",
    **sources: str,
) -> tuple["Dataset", "LinkTables | None", "tuple[Correction, ...] | None"]:
    """Given an earlier model's `known` classes, the links are left to it, as it has more ids.

    Rows that a teacher is to label, or that come with a list of classes, need no labels.
    """
    from shorttext_jax.data.assemble import assemble
    from shorttext_jax.data.class_list import ClassList, read_classes
    from shorttext_jax.data.corrections import corrected
    from shorttext_jax.data.load import read_training_files

    rows = {"data": ""} | sources
    listed = read_classes(rows.pop("classes"), options, known) if "classes" in rows else None
    corrections = rows.pop("corrections", None)
    needs_labels = not (listed or taught or corrections or earlier)
    table, links = read_training_files(options=options, needs_labels=needs_labels, **rows)
    kept = None
    if corrections or earlier:
        classes = [*known, *(listed.descriptions if listed else ())]
        result = corrected(table, corrections, options, classes, earlier)
        table, kept = result.table, result.kept
        _log.info(result.summary())
    listed = ClassList(dict.fromkeys(known, ""), {}) if taught else listed
    data, summary = assemble(table, options, None if known else links, known, listed)
    if graph_model and not known and data.links is None:
        raise InputError(f"{graph_model} needs a graph. Pass --edges or --interactions.")
    files = ", ".join(f"{source} ({name.replace('_', ' ')})" for name, source in sources.items())
    _log.info("\n".join([f"Read: {files}", *summary.lines()]))
    warn(*summary.warnings)
    return data, links, kept


def planned_run(
    given: Given, origin: "Origin | None" = None, read: Callable[..., Any] = read_dataset
) -> "Run":
    if given.get("teacher"):
        config = model_config(given | {"model": "student"}, None)
    else:
        config = model_config(given, origin.model.config if origin else None)
    inputs.graph_sources(given, config)
    if given.get("classes"):
        config.require_class_names()
    sources = {flag.name: given[flag.name] for flag in _DATA if given.get(flag.name)}
    options = inputs.data_options(given, DataOptions())
    if origin:
        options = origin.reading(inputs.options_for(given, origin.model, given.get("data", "")))
    subset = subset_of(given)

    # Imported late, so that help and a mistyped flag are answered at once.
    from shorttext_jax.data.subset import take_subset
    from shorttext_jax.runs import migration
    from shorttext_jax.runs.earlier_corrections import earlier_corrections
    from shorttext_jax.runs.run import Run

    graph_model = config.name if "graph" in config.uses else ""
    folder = Path(given["workdir"]) if "workdir" in given else None
    reading = migration.reading_options(options, None if given.get("overwrite") else folder)
    earlier = earlier_corrections(given.get("data", ""), folder, origin.folder if origin else None)
    known = tuple(origin.model.classes if origin else ())
    taught = bool(given.get("teacher"))
    data, links, kept = read(reading, known, graph_model, taught, earlier, **sources)
    data = take_subset(data, subset, reading)
    if subset.flags():
        _log.info("Kept %d rows, of %d classes", len(data.texts), len(data.classes))
    if origin:
        data = origin.extend(config, data, links, reading)
        sources[origin.flag] = given[origin.flag]
    # Absolute, so that config.flags repeats the run from any folder.
    sources = {
        name: source if source.startswith("tfds:") else str(Path(source).absolute())
        for name, source in sources.items()
    }
    same = origin and data.classes == origin.model.classes  # a new class may be of any type
    label_type = origin.model.label_type if origin and same else "str"
    columns = origin.model.indicator_columns if origin and same else 0
    sources |= subset.flags()
    return Run(config, data, options, sources, label_type, origin, columns, corrections=kept)


def subset_of(given: Given) -> Subset:
    return Subset(**{name: given[name] for name in SUBSET if name in given})


def model_name(given: Given, earlier: ModelConfig | None = None) -> str:
    has_graph = (
        any(map(given.get, ("edges", "interactions"))) or given.get("format") == "amazon_meta"
    )
    if (name := given.get("model", "auto")) == "auto":
        name = earlier.name if earlier else automatic_model(has_graph)
    if name not in MODELS:
        near = difflib.get_close_matches(name, MODELS, n=1)
        hint = f" Did you mean {near[0]}?" if near else ""
        hint = " To compare several, give `study` --vary=model=A,B." if "," in name else hint
        raise InputError(f"--model must be auto or one of {', '.join(MODELS)}, not {name!r}.{hint}")
    return name


def model_config(given: Given, earlier: ModelConfig | None) -> ModelConfig:
    """The given flags, over the earlier model's settings or else the defaults."""
    name = model_name(given, earlier)
    settings = dataclasses.asdict(earlier) if earlier and earlier.name == name else {}
    for setting in sorted(MODEL_SETTINGS.keys() & given.keys()):
        if setting not in _fields(name):
            other = next(other for other in MODELS if setting in _fields(other))
            raise InputError(f"--{setting} is a flag of {other}; {name} does not have it.")
        if (
            setting in MODELS[name].config().ignores
            and given[setting] != _fields(name)[setting].default
        ):
            warn(f"--{setting} has no effect on {name}.")
        settings[setting] = given[setting]
    return MODELS[name].config()(**settings)


def _fields(model: str) -> dict[str, dataclasses.Field]:
    return {field.name: field for field in dataclasses.fields(MODELS[model].config())}


_BY_MODEL = {
    name: flags_of(
        field for field in _fields(name).values() if field.name not in model.config().ignores
    )
    for name, model in MODELS.items()
}
MODEL_SETTINGS = {flag.name: flag for flags in _BY_MODEL.values() for flag in flags}
SUBSET = {flag.name: flag for flag in flags_of(dataclasses.fields(Subset))}
SETTINGS = [
    *_DATA,
    _MODEL[0],
    *inputs.OPTIONS,
    *SUBSET.values(),
    *MODEL_SETTINGS.values(),
]
"""All that decides a run from scratch."""

COMMAND = Command(
    "train",
    "Trains a model into a run's folder, or resumes it. Defaults are in brackets.\n"
    "For a baseline's flags, pass --help --model=NAME.",
    {
        "Run": _DATA + _MODEL + RUN,
        "Several machines": _CLUSTER,
        "Reading": inputs.OPTIONS,
        "A part of the data": list(SUBSET.values()),
        **{f"With --model={name}": flags for name, flags in _BY_MODEL.items()},
    },
    train,
    folded={f"With --model={name}": f"--model={name}" for name in BASELINES},
)

if __name__ == "__main__":
    sys.exit(COMMAND.main())
