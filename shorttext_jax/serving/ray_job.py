"""Running `predict --ray`. Each task labels some rows of one file, and writes a Parquet part.

A part appears whole under a name that is fixed beforehand. So when Ray repeats a task after a
worker's death, no row is lost or repeated.
"""

import contextlib
import dataclasses
import json
import logging
import math
import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pyarrow as pa

from shorttext_jax.data import sources, stream, write
from shorttext_jax.data.columns import counted
from shorttext_jax.data.options import DataOptions
from shorttext_jax.data.tables import query_of
from shorttext_jax.inference.labeller import Choice, Counts, with_kept
from shorttext_jax.serving.folders import replacing_folder
from shorttext_jax.serving.predictor import Predictor
from shorttext_jax.util.cores import usable_cores
from shorttext_jax.util.errors import InputError
from shorttext_jax.util.progress import progress_bar

_log = logging.getLogger(__name__)

_MARK, _MARK_TEXT = "_SUCCESS", b"shorttext-jax\n"
_SHARED = "Every node must see the model, --data and --output under the same paths."
# Without the first setting, Ray listens on every interface, and runs any code that it is sent.
_LOCAL = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}


@dataclasses.dataclass(frozen=True)
class Part:
    """Describes one task: which of a file's equal shards to label, and where to write it."""

    source: str
    shard: int
    shards: int
    output: str
    with_ids: bool = False  # write an id column even if the source has none


class Job:
    def __init__(self, folder: str, choice: Choice, options: DataOptions, kept: list[str]) -> None:
        self._folder, self._options, self._kept = Path(folder), options, kept
        self._predictor = Predictor(folder, **dataclasses.asdict(choice))

    def run(
        self, data: str, output: str, address: str, workers: int | None, on_gpu: bool
    ) -> Counts:
        """Labels the files of `data` on Ray into the folder `output`, and returns the counts."""
        if sources.extension(Path(output)) in (".csv", ".tsv", ".json", ".jsonl", ".xlsx"):
            raise InputError(
                f"--ray writes a folder of Parquet parts. Name a folder, not {output}."
            )
        files = [path.absolute() for path in sources.find_files(data)]
        with (
            replacing_folder(output, self._folder, _earlier_output, [data]) as scratch,
            _connected(address) as ray,
        ):
            workers, resources = _workers(ray.cluster_resources(), workers, on_gpu)
            parts = _parts(files, workers, scratch)
            _log.info("Ray: %s", counted(workers := min(workers, len(parts)), "worker"))
            found = self._written(ray, parts, workers, resources)
            # All parts need the same columns, so if any has ids, the others are written again.
            if any(part_counts["ids"] for part_counts in found.values()):
                lacking = [
                    p for p in parts if found[p.output]["rows"] and not found[p.output]["ids"]
                ]
                again = [dataclasses.replace(part, with_ids=True) for part in lacking]
                self._written(ray, again, workers, resources)
            for path in scratch.glob(".*"):  # the parts that a killed worker left unfinished
                path.unlink()
            if any(
                part_counts["rows"] and not Path(name).exists()
                for name, part_counts in found.items()
            ):
                raise InputError(f"A worker's part has not reached {output}. {_SHARED}")
            if not (counts := sum(found.values(), Counts()))["rows"]:
                raise stream.no_rows(data)
            (scratch / _MARK).write_bytes(_MARK_TEXT)
        return counts

    def write(self, part: Part) -> Counts:
        """Labels and writes one part. It runs on a worker."""
        counts, columns = Counts(), stream.kept_columns(self._kept)
        if not (Path(part.source).exists() and Path(part.output).parent.exists()):
            raise InputError(f"A worker cannot find {part.source}, or the output. {_SHARED}")
        with stream.spooled(part.source, self._options, columns) as spool:

            def tables() -> Iterator[pa.Table]:
                for rows in spool.parts_of(wanted):
                    if part.with_ids:
                        rows = rows.append_column("id", pa.repeat("", len(rows)))
                    table, part_counts = self._predictor.label(query_of(rows))
                    counts.update(part_counts, ids="id" in rows.column_names)
                    yield with_kept(table, stream.kept_cells(self._kept, rows))

            if wanted := spool.share(part.shard, part.shards):
                write.write_tables(tables(), part.output)
        return counts

    def _written(
        self, ray: Any, parts: list[Part], workers: int, resources: dict[str, int]
    ) -> dict[str, Counts]:
        if not parts:
            return {}
        items = [{"part": json.dumps(dataclasses.asdict(part))} for part in parts]
        pool = ray.data.ActorPoolStrategy(
            size=min(workers, len(parts)), max_tasks_in_flight_per_actor=1
        )
        results = ray.data.from_items(items, override_num_blocks=len(items)).map_batches(
            _Worker, fn_constructor_args=[self], batch_size=1, compute=pool, **resources
        )
        found = {}
        with progress_bar("predict", len(parts), "part", delay=1) as bar:
            for batch in results.iter_batches(batch_size=1, prefetch_batches=0):
                result = json.loads(batch["result"][0])
                if "error" in result:
                    raise InputError(result["error"])
                found[result["output"]] = Counts(result["counts"])
                bar.update()
        return found


class _Worker:
    def __init__(self, job: Job) -> None:
        self._job = job

    def __call__(self, batch: dict[str, np.ndarray]) -> dict[str, list[str]]:
        part = Part(**json.loads(batch["part"][0]))
        try:
            result = {"output": part.output, "counts": self._job.write(part)}
        except InputError as error:  # Ray would bury its message in a traceback
            result = {"error": str(error)}
        return {"result": [json.dumps(result)]}


def _parts(files: list[Path], workers: int, folder: Path) -> list[Part]:
    """Divides the files into parts, whose names keep the order of the rows.

    A file that is more than one worker's share is cut into several parts.
    """
    sizes = [max(path.stat().st_size, 1) for path in files]
    counts = [math.ceil(workers * size / sum(sizes) - 0.1) or 1 for size in sizes]
    shards = [(path, k, n) for path, n in zip(files, counts, strict=True) for k in range(1, n + 1)]
    return [
        Part(str(path), shard, count, str(folder / f"part-{number:07}.parquet"))
        for number, (path, shard, count) in enumerate(shards)
    ]


def _workers(
    cluster: dict[str, float], asked: int | None, on_gpu: bool
) -> tuple[int, dict[str, int]]:
    """Returns the number of workers, and the CPUs and GPUs that each one reserves."""
    cores, gpus = int(cluster.get("CPU", 0)), int(cluster.get("GPU", 0)) * on_gpu
    if (asked or 1) > (most := gpus or cores):
        raise InputError(f"Ray has room for {most} workers. Lower --ray_workers, or add nodes.")
    return asked or most, {"num_cpus": cores // gpus if gpus else 1, "num_gpus": int(gpus > 0)}


@contextlib.contextmanager
def _connected(address: str) -> Iterator[Any]:
    local = address == "local"
    # Ray logs as an error that a restarted worker needs arguments, which Ray Data does keep.
    quiet = {"RAY_BACKEND_LOG_LEVEL": os.environ.get("RAY_BACKEND_LOG_LEVEL", "fatal")}
    # Under `uv run`, Ray would pack the whole current folder, and send it to every node.
    environment = quiet | {"RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"} | (_LOCAL if local else {})
    with mock.patch.dict(os.environ, environment), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "os.fork")  # from JAX; Ray's children never use it
        import ray.data

        settings: Any = {"include_dashboard": False, "num_cpus": usable_cores()} if local else {}
        # Even with no dashboard and no statistics, Ray's API server would query cloud providers'
        # metadata addresses, to learn where it runs.
        with mock.patch("ray._private.services.start_api_server", return_value=("", None)):
            try:
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **settings)
            except (ConnectionError, ValueError) as error:
                raise InputError(f"--ray: cannot use {address}. {error}") from None
    try:
        context = ray.data.DataContext.get_current()
        context.enable_progress_bars = context.print_on_execution_start = False
        context.execution_no_progress_timeout_s = -1  # a large part may take hours
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        yield ray
    finally:
        ray.shutdown()


def _earlier_output(folder: Path) -> set[str]:
    """Returns the names of the files that an earlier `--ray` wrote in this folder."""
    if not ((folder / _MARK).is_file() and (folder / _MARK).read_bytes() == _MARK_TEXT):
        return set()
    return {
        _MARK,
        *(p.name for p in folder.iterdir() if re.fullmatch(r"part-\d{7}\.parquet", p.name)),
    }
