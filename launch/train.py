"""Trains a model, or resumes its run."""

import contextlib
import dataclasses
import difflib
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from launch import inputs
from launch.cli import Command, Flag, Given, flags_of
from launch.printing import comparison_lines, estimate_lines, metrics_lines, student_advice
from shorttext_jax.data.options import DataOptions, Subset
from shorttext_jax.models import BASELINES, MODELS, automatic_model
from shorttext_jax.student.config import StudentConfig
from shorttext_jax.training.config import ModelConfig
from shorttext_jax.util.errors import InputError, warn

if TYPE_CHECKING:
    from shorttext_jax.runs.origin import Origin
    from shorttext_jax.runs.run import Run

TEACHER = Flag("teacher", str, "The run that --model=student learns from.", is_path=True)
_DATA = [
    dataclasses.replace(inputs.SOURCES[0], required=False),
    Flag(
        "classes",
        str,
        "A table of label, and optionally name, description, parent and label_path; or a class a "
        "line. --data then needs no labels, or may be left out.",
        is_path=True,
    ),
    Flag("class_columns", str, "The columns of --classes, such as label=Code,name=Title."),
    Flag(
        "synonyms",
        str,
        "A table of text and label, such as a code book's index. They teach, and are never scored.",
        is_path=True,
    ),
    Flag(
        "class_map",
        str,
        "A table of from and to, which renames and merges classes. An empty to retires one.",
        is_path=True,
    ),
    inputs.CORRECTIONS,
    *inputs.SOURCES[1:],
    *inputs.HELD_OUT,
]
_MODEL = [
    Flag("model", str, f"{', '.join(MODELS)}, or auto, which asks if there is a graph. [auto]"),
    Flag(
        "init_from", str, "An earlier run, whose rows and classes are added to these.", is_path=True
    ),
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
    has_classes = given.get("classes") or given.get("synonyms")
    has_classes = has_classes or (given.get("init_from") and given.get("class_map"))
    if not (given.get("data") or (has_classes and not given.get("teacher"))):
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
    run = planned_run(given, origin_of(given, folder))

    from shorttext_jax.runs.rounds import progress, read_rounds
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
        lines = metrics_lines(metrics, bool(run.data.named_parts))
        lines += [student_advice(metrics, run.config.encoder), *estimate_lines(metrics)]
        lines += [progress(read_rounds(folder)), *comparison_lines(metrics)]
        print(*filter(None, lines), sep="\n")


def origin_of(given: Given, folder: Path) -> "Origin | None":
    if given.get("teacher"):
        if given.get("init_from") or given.get("model", "auto") not in ("auto", StudentConfig.name):
            raise InputError("--teacher trains a student. Leave out --model and --init_from.")
        from shorttext_jax.student.teacher import Teacher

        return Teacher.open(Path(given["teacher"]), folder)
    if given.get("init_from"):
        from shorttext_jax.runs.origin import Origin

        return Origin.open(Path(given["init_from"]), folder)
    return None


def planned_run(given: Given, origin: "Origin | None" = None, **more: Any) -> "Run":
    """Returns the run that the flags describe. `more` are further arguments of `build_run`."""
    config, options = config_of(given, origin), options_of(given, origin)
    inputs.graph_sources(given, config)
    more |= {"subset": subset_of(given), "overwrite": given.get("overwrite", False)}

    # Imported late, so that help and a mistyped flag are answered at once.
    from shorttext_jax.runs.building import Files, build_run

    files = Files(**{flag.name: given[flag.name] for flag in _DATA if given.get(flag.name)})
    folder = Path(given["workdir"]) if "workdir" in given else None
    return build_run(config, files, options, origin=origin, folder=folder, **more)


def config_of(given: Given, origin: "Origin | None") -> ModelConfig:
    if given.get("teacher"):
        return model_config(given | {"model": StudentConfig.name}, None)
    return model_config(given, origin.model.config if origin else None)


def options_of(given: Given, origin: "Origin | None") -> DataOptions:
    if origin:
        return inputs.options_for(given, origin.model, given.get("data", ""))
    return inputs.data_options(given, DataOptions())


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
    """Returns the settings: the given flags, over the earlier model's or else the defaults."""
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
