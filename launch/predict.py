"""Labels the rows of a file with a trained model."""

import re
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from launch import inputs
from launch.cli import Command, Flag, Given
from shorttext_jax.util.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa

    from shorttext_jax.data.dataset import Query
    from shorttext_jax.data.stream import Spool
    from shorttext_jax.inference.classifier import Classifier
    from shorttext_jax.inference.labeller import Choice, Counts, Labeller

Parts = Iterator[tuple["Query", "pa.Table"]]

_FORMATS = {
    "input_format": ("txt", "csv", "tsv", "jsonl", "json", "parquet", "xlsx"),
    "output_format": ("csv", "tsv", "jsonl", "json"),
}
_FILES = [
    Flag("output", str, "The file to write: csv, tsv, json, jsonl, parquet or xlsx.", True, True),
    Flag("input_format", str, "What --data=- reads. txt is a text a line, or a table. [txt]"),
    Flag("output_format", str, "What --output=- writes: csv, tsv, jsonl or json. [csv]"),
]
_OUTPUT = [
    inputs.TOP_K,
    *inputs.THRESHOLDS,
    Flag("keep_columns", str, "Other columns of --data to copy, separated by commas."),
    Flag("shard", str, "K/N labels only the Kth of N equal runs of rows. K counts from 1."),
]
_RAY = [
    Flag(
        "ray", str, "`local`, or a cluster's address. --output is then a folder of Parquet parts."
    ),
    Flag("ray_workers", int, "How many. [one for each GPU, or else for each core]"),
]


def predict(given: Given) -> None:
    from shorttext_jax.data.columns import counted
    from shorttext_jax.inference.labeller import Choice

    choice, output = Choice.among(given), given["output"]
    names = filter(None, map(str.strip, given.get("keep_columns", "").split(",")))
    write = _on_ray if given.keys() & {"ray", "ray_workers"} else _in_this_process
    labeller, counts = write(given, choice, list(dict.fromkeys(names)))
    model, count, covered = labeller.model, counts["rows"], counts["covered"]

    _tell(
        f"Wrote {counted(count, 'prediction')} to {'standard output' if output == '-' else output}."
    )
    if "graph" in model.config.uses:
        connected = counts["connected"]
        _tell(f"{connected:,} rows have neighbours in the graph. Any others go by their text.")
    if labeller.least is not None:
        from shorttext_jax.inference.precision import rounded_up

        _tell(
            f"{covered:,} of {counted(count, 'row')} ({covered / max(count, 1):.1%}) reached a "
            f"probability of {rounded_up(labeller.least)} and got a label."
        )
        if not model.calibration.is_fitted:
            _tell("No labelled row has checked these probabilities, so they are only a guide.")
    if labeller.back_off:
        inner = counts["inner"]
        _tell(f"Of those labels, {covered - inner:,} are classes and {inner:,} are inner nodes.")
    if "target_precision" in given:
        _tell(
            f"The threshold rests on {len(model.calibration.correct):,} held-out labels, not "
            "counting near-copies. For rows like those, the chance that it misses the target is at "
            "most 1 in 20."
        )


def _in_this_process(
    given: Given, choice: "Choice", names: list[str]
) -> tuple["Labeller", "Counts"]:
    from shorttext_jax.data import stream, write
    from shorttext_jax.inference.labeller import Counts, with_kept
    from shorttext_jax.util.cores import in_threads, usable_cores
    from shorttext_jax.util.lazy import keep_arrow_from_importing_pandas
    from shorttext_jax.util.progress import progress_bar

    input_format, output_format = (_format(given, name) for name in _FORMATS)
    if (output := given["output"]) != stream.STANDARD:
        inputs.check_output(given, output)
        write.check_extension(output)
    shard = _shard(given.get("shard", "1/1"))
    labeller, counts = inputs.labeller(given, choice), Counts()
    model, kept = labeller.model, stream.kept_columns(names)
    keep_arrow_from_importing_pandas()
    # An encoder or a network already uses every core. Over 4 threads would wait for Python's lock.
    numpy_only = model.config.predicts_on_cpu and not model.scorer.pretrained()
    threads = min(usable_cores(), 4) if numpy_only else 1
    with (
        stream.as_file(given["data"], input_format) as data,
        stream.spooled(data, inputs.options_for(given, model, data), kept) as spool,
        progress_bar("predict", len(wanted := spool.share(*shard)), "row", delay=1) as bar,
    ):

        def labelled(part: tuple["Query", "pa.Table"]) -> tuple["pa.Table", Counts]:
            table, part_counts = labeller.table(part[0], bar.update)
            return with_kept(table, stream.kept_cells(names, part[1])), part_counts

        def tables() -> Iterator["pa.Table"]:
            for table, part_counts in in_threads(
                labelled, _queries(given, data, spool, wanted, model), threads
            ):
                counts.update(part_counts)
                yield table

        if not spool.rows:
            raise stream.no_rows(data)
        write.check_length(output, len(wanted))
        if output == stream.STANDARD:
            write.print_tables(tables(), output_format)
        else:
            write.write_tables(tables(), output)
    return labeller, counts


def _on_ray(given: Given, choice: "Choice", names: list[str]) -> tuple["Labeller", "Counts"]:
    if not given.get("ray"):
        raise InputError("--ray takes `local`, or a cluster's address. --ray_workers goes with it.")
    if given.get("ray_workers", 1) < 1:
        raise InputError(f"--ray_workers must be at least 1, not {given['ray_workers']}.")
    if "-" in (given["data"], given["output"]) or given.keys() & {"shard", *_FORMATS}:
        raise InputError(
            "--ray reads files and writes a folder. Leave out `-`, --shard and formats."
        )
    inputs.require_extra("ray", "--ray", "ray", "pandas")
    from shorttext_jax.serving import ray_job
    from shorttext_jax.serving.predictor import NEEDS_NEIGHBOURS

    labeller = inputs.labeller(given, choice)
    options = inputs.options_for(given, labeller.model, given["data"])
    in_graph = "graph" in labeller.model.config.uses
    if inputs.graph_sources(given, labeller.model.config) or (in_graph and options.format):
        raise InputError(f"--ray takes no edges or interactions. {NEEDS_NEIGHBOURS}")
    job = ray_job.Job(given["workdir"], choice, options, names)
    on_gpu = not labeller.model.config.predicts_on_cpu
    files = given["data"], given["output"]
    return labeller, job.run(*files, given["ray"], given.get("ray_workers"), on_gpu)


def _tell(message: str) -> None:
    print(message, file=sys.stderr)


def _shard(value: str) -> tuple[int, int]:
    found = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", value)
    if not (found and 1 <= int(found[1]) <= int(found[2])):
        raise InputError(f"--shard must be K/N with K from 1 to N, such as 1/4, not {value!r}.")
    return int(found[1]), int(found[2])


def _format(given: Given, flag: str) -> str:
    choices = _FORMATS[flag]
    if (value := given.get(flag, choices[0])) not in choices:
        raise InputError(f"--{flag} must be one of {', '.join(choices)}, not {value!r}.")
    file_flag = "data" if flag == "input_format" else "output"
    if flag in given and given[file_flag] != "-":
        raise InputError(f"--{flag} is for --{file_flag}=-. A file's extension names its format.")
    return value


def _queries(given: Given, data: str, spool: "Spool", wanted: range, model: "Classifier") -> Parts:
    """Yields the query and the rows of each part. A graph's rows come in one, as they interact."""
    import numpy as np
    import pyarrow as pa

    from shorttext_jax.data.tables import query_of

    links = inputs.graph_sources(given, model.config)
    if links or ("graph" in model.config.uses and "id" in spool.roles):
        from shorttext_jax.data.load import load_query

        options = inputs.options_for(given, model, data)
        query = model.scorer.placed(load_query(data, options, **links))
        yield (
            query.take(np.arange(wanted.start, wanted.stop)),
            pa.concat_tables(spool.parts_of(wanted)),
        )
        return
    for rows in spool.parts_of(wanted):
        yield query_of(rows), rows


COMMAND = Command(
    "predict",
    "Writes id, text, label and probability for each row of --data, in order. "
    "`-` is standard input or output.",
    {
        "Files": [inputs.SAVED_MODEL, *inputs.SOURCES, *_FILES],
        "What to write": _OUTPUT,
        "On Ray": _RAY,
        "Reading, by default as in training": inputs.options_as_trained(*inputs.READING),
    },
    predict,
)

if __name__ == "__main__":
    sys.exit(COMMAND.main())
