"""The flags that say which rows to read, and how."""

import dataclasses

from launch.cli import Flag, Given, flags_of
from shorttext_jax.config import ModelConfig
from shorttext_jax.data.options import DataOptions
from shorttext_jax.errors import InputError

SOURCES = [
    Flag("data", str, "A file, a glob, or tfds:NAME.", required=True, is_path=True),
    Flag("edges", str, "A table of source, target and optional weight, by id.", is_path=True),
    Flag("interactions", str, "A log of id, item and optional count.", is_path=True),
]
SAVED_MODEL = Flag("workdir", str, "The folder of a run or a saved model.", True, is_path=True)
THRESHOLDS = [
    Flag("threshold", float, "Leave a label empty unless its probability reaches this."),
    Flag(
        "target_precision",
        float,
        "Choose that threshold on the run's validation rows, so that this share of the labels "
        "given is right, such as 0.95.",
    ),
]
OPTIONS = flags_of(dataclasses.fields(DataOptions))


def options_as_trained(*names: str) -> list[Flag]:
    """Those reading flags, for a launcher whose defaults are the run's own."""
    fields = [field for field in dataclasses.fields(DataOptions) if field.name in names]
    return [Flag(field.name, type(field.default), field.metadata["help"]) for field in fields]


def data_options(given: Given, base: DataOptions) -> DataOptions:
    chosen = {flag.name: given[flag.name] for flag in OPTIONS if flag.name in given}
    return dataclasses.replace(base, **chosen)


def graph_sources(given: Given, config: ModelConfig) -> dict[str, str]:
    sources = {name: given[name] for name in ("edges", "interactions") if given.get(name)}
    if sources and "graph" not in config.uses:
        raise InputError(f"--{min(sources)} does not apply to {config.name}, which uses no graph.")
    return sources
