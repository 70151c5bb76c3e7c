"""Labels the rows of a file with a trained model."""

import math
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
    Flag("top_k", int, "Also write label_2, probability_2 and so on, up to this rank. [1]"),
    *inputs.THRESHOLDS,
    Flag("keep_columns", str, "Other columns of --data to copy, separated by commas."),
    Flag("shard", str, "K/N labels only the Kth of N equal runs of rows. K counts from 1."),
]


def predict(given: Given) -> None:
    from shorttext_jax.data import stream, write
    from shorttext_jax.data.columns import counted
    from shorttext_jax.util.progress import progress_bar

    if (top_k := given.get("top_k", 1)) < 1:
        raise InputError(f"--top_k must be at least 1, not {top_k}.")
    input_format, output_format = (_format(given, name) for name in _FORMATS)
    if (output := given["output"]) != stream.STANDARD:
        inputs.check_output(given, output)
        write.check_extension(output)
    shard, shards = _shard(given.get("shard", "1/1"))
    model, least, back_off = inputs.model_and_threshold(given)
    names = list(
        dict.fromkeys(filter(None, map(str.strip, given.get("keep_columns", "").split(","))))
    )
    covered = connected = inner = 0

    with (
        stream.as_file(given["data"], input_format) as data,
        stream.spooled(
            data, inputs.options_for(given, model, data), stream.kept_columns(names)
        ) as spool,
        progress_bar("predict", spool.rows, "row", delay=1) as bar,
    ):
        wanted = range(spool.rows * (shard - 1) // shards, spool.rows * shard // shards)
        bar.total = count = len(wanted)

        def tables() -> Iterator["pa.Table"]:
            nonlocal covered, connected, inner
            for query, rows in _within(wanted, _queries(given, data, spool, model)):
                if back_off:
                    answers = back_off.answers(query, top_k, bar.update)
                    table, answered = (
                        back_off.table(query, answers, top_k),
                        sum(map(bool, answers.paths)),
                    )
                    inner += answered - int(answers.is_class.sum())
                else:
                    ranking = model.rank(query, top_k, bar.update)
                    table = model.table(query, ranking, top_k, least)
                    answered = int(model.chosen(ranking, least).any(axis=1).sum())
                covered += answered
                connected += int(model.scorer.connected(query).sum())
                for number, name in enumerate(names):
                    while name in table.column_names:
                        name = f"input_{name}"
                    table = table.append_column(name, rows[f"{stream.KEPT}{number}"])
                yield table

        write.check_length(output, count)
        if output == stream.STANDARD:
            write.print_tables(tables(), output_format)
        else:
            write.write_tables(tables(), output)

    place = "standard output" if output == stream.STANDARD else output
    _tell(f"Wrote {counted(count, 'prediction')} to {place}.")
    if "graph" in model.config.uses:
        _tell(f"{connected:,} rows have neighbours in the graph. Any others go by their text.")
    if least is not None:
        _tell(
            f"{covered:,} rows ({covered / max(count, 1):.1%}) reach a probability of "
            f"{math.floor(1000 * least) / 1000:.3f} and have a label. "
            f"The other {count - covered:,} have none."
        )
    if back_off:
        _tell(f"Of those labels, {covered - inner:,} are classes and {inner:,} are inner nodes.")
    if "target_precision" in given:
        _tell(
            f"The threshold rests on {len(model.calibration.correct):,} held-out labels. For "
            "rows like those, it falls short for at most one such set in 20."
        )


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


def _queries(given: Given, data: str, spool: "Spool", model: "Classifier") -> Parts:
    """Part by part, except that a graph's new nodes, which affect each other, come together."""
    import pyarrow as pa

    from shorttext_jax.data.load import load_query
    from shorttext_jax.data.tables import query_of

    links = inputs.graph_sources(given, model.config)
    if links or ("graph" in model.config.uses and "id" in spool.roles):
        options = inputs.options_for(given, model, data)
        query = model.scorer.placed(load_query(data, options, **links))
        yield query, pa.concat_tables(spool.parts())
        return
    for rows in spool.parts():
        yield model.scorer.placed(query_of(rows)), rows


def _within(wanted: range, parts: Parts) -> Parts:
    """A part with no wanted row is passed on empty, so that even an empty shard has a header."""
    import numpy as np

    start = 0
    for query, rows in parts:
        kept = np.arange(max(wanted.start - start, 0), min(wanted.stop - start, len(rows)))
        start += len(rows)
        yield (query, rows) if len(kept) == len(rows) else (query.take(kept), rows.take(kept))


COMMAND = Command(
    "predict",
    "Writes id, text, label and probability for each row of --data, in order. "
    "`-` is standard input or output.",
    {
        "Files": [inputs.SAVED_MODEL, *inputs.SOURCES, *_FILES],
        "What to write": _OUTPUT,
        "Reading, by default as in training": inputs.options_as_trained(*inputs.READING),
    },
    predict,
)

if __name__ == "__main__":
    sys.exit(COMMAND.main())
