"""`--data=tfds:NAME`: a text set of TensorFlow Datasets, read without TensorFlow."""

import contextlib
import dataclasses
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from shorttext_jax.data.columns import Column, Kind, require
from shorttext_jax.data.dataset import SPLIT_NAMES
from shorttext_jax.data.options import LINE_PER_LABEL, DataOptions
from shorttext_jax.data.readers import records
from shorttext_jax.data.tables import Table, gather
from shorttext_jax.util.errors import InputError

try:
    import tensorflow_datasets as tfds
    from tensorflow_datasets.core import visibility
    from tensorflow_datasets.core.utils import gcs_utils
except ImportError as error:
    raise InputError(
        f"tfds: data needs more packages ({error}). Run: pip install tensorflow-datasets"
        " array_record importlib_resources"
    ) from error

NETWORK_SECONDS = 3

# What TFDS sets usually call these, tried in order when the column's flag is not set.
_ALIASES = {
    "text": ("title", "sentence"),
    "context": ("description",),
}


@contextlib.contextmanager
def without_cloud() -> Iterator[None]:
    """Stops TFDS from asking Google Cloud Storage for metadata and the community index."""
    with (
        visibility.set_availables_tmp([visibility.DatasetType.TFDS_PUBLIC]),
        tfds.core.utils.temporary_assignment(gcs_utils, "_is_gcs_disabled", True),
    ):
        yield


def read_tfds(data: str, columns: Sequence[Column], options: DataOptions) -> Table:
    """Reads every split of a set, which is downloaded and prepared first if need be."""
    if options.format:
        raise InputError(f"--format describes files, and {data} is not one. Leave it out.")
    columns = [
        dataclasses.replace(column, aliases=_ALIASES[column.role])
        if column.role in _ALIASES and options.is_default(f"{column.role}_column")
        else column
        for column in columns
    ]
    columns.append(Column("neighbours", "neighbours", Kind.LIST))
    try:
        with without_cloud():
            builder = tfds.builder(data.removeprefix("tfds:"))
            header = list(builder.info.features)
            found = require([*header, "split"] if "split" not in header else header, columns, data)
            if not builder.is_prepared():
                _check_network(builder, data)
                builder.download_and_prepare(file_format="array_record")
            wanted = {header[index] for index in found.values() if index < len(header)}
            examples = enumerate(_examples(builder, wanted, data), 1)
            table = gather(records.batches(examples, columns, data, "row"), columns, data, [])
    except InputError:
        raise
    except tfds.core.DatasetNotFoundError as error:
        raise InputError(
            f"{data} is neither in TFDS's catalogue nor prepared in its folder. Check the name,"
            " and TFDS_DATA_DIR."
        ) from error
    except Exception as error:  # a builder is other people's code, and may raise anything
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"Cannot read {data}: {type(error).__name__}: {reason}") from error
    layout = builder.name.removeprefix("shorttext_")  # as our own builders are named
    return dataclasses.replace(table, published=True, line_per_label=layout in LINE_PER_LABEL)


def _check_network(builder: Any, data: str) -> None:
    """Fails within seconds where TFDS would retry for minutes."""
    urls = [url for url in builder.url_infos or {} if url.startswith(("http:", "https:"))]
    if not urls:
        return
    try:
        request = urllib.request.Request(urls[0], method="HEAD")
        urllib.request.urlopen(request, timeout=NETWORK_SECONDS).close()
    except urllib.error.HTTPError as refusal:  # still an answer, so there is a network
        refusal.close()
    except OSError as error:
        raise InputError(
            f"{data} must be downloaded, but there is no network connection to"
            f" {urllib.parse.urlsplit(urls[0]).hostname}. Connect, or prepare it elsewhere and set"
            " TFDS_DATA_DIR to a copy."
        ) from error


def _examples(builder: Any, wanted: set[str], data: str) -> Iterator[dict[str, Any]]:
    info = builder.info
    if info.file_format != tfds.core.FileFormat.ARRAY_RECORD:
        raise InputError(
            f"{data} is prepared as {info.file_format.value}, but only array_record can be read."
            " Set TFDS_DATA_DIR to another folder, and it will be prepared again there."
        )
    for split in info.splits:
        # Names such as "test_matched" start with their part; "unsupervised" is none of them.
        part = str(split).partition("_")[0]
        stated = {"split": part if part in SPLIT_NAMES else "unlabelled"}
        if len(info.splits) == 1:  # TFDS calls a set that was never split "train"
            stated = {}
        if info.splits[split].num_examples:
            for example in builder.as_data_source(split):
                yield stated | {key: _cell(example[key], info.features[key]) for key in wanted}


def _cell(value: Any, feature: Any) -> Any:
    """Returns a feature's value, with class numbers replaced by their names."""
    if isinstance(feature, tfds.features.Sequence) and isinstance(value, list | np.ndarray):
        return [_cell(item, feature.feature) for item in value]
    if isinstance(feature, tfds.features.ClassLabel):
        return feature.int2str(int(value)) if value >= 0 else None
    return value
