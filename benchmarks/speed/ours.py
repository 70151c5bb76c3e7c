"""Our side of each race: the tasks and the update that `launch.train` runs."""

import functools
import itertools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from benchmarks.harness import Result
from benchmarks.speed.exchange import saved
from benchmarks.speed.race import Lap
from gcn_jax.config import GRGCNConfig
from gcn_jax.training import network_task
from pacs_jax.config import PACSConfig
from pacs_jax.contexts import Contexts
from pacs_jax.plus.config import PACSPlusConfig
from pacs_jax.scorer import sized_network
from pacs_jax.training import Stages
from shorttext_jax.data.dataset import Dataset
from shorttext_jax.encoders.bert_encoder import BertEncoder
from shorttext_jax.experts.expert import Fold
from shorttext_jax.experts.features import Features
from shorttext_jax.experts.fine_tuning import fine_tuning_task
from shorttext_jax.experts.plan import make_plan
from shorttext_jax.experts.stack import EXPERTS
from shorttext_jax.text.ngrams import Ngrams
from shorttext_jax.text.topic_vectors import WordVectors
from shorttext_jax.text.vocabulary import Vocabulary
from shorttext_jax.training.batching import Inputs
from shorttext_jax.training.lazy_adam import stepper_for
from shorttext_jax.training.task import Task
from shorttext_jax.training.workspace import Workspace


def pacs_task(data: Dataset, words: list[str]) -> Task:
    config, vocabulary = PACSConfig(), Vocabulary(words)
    contexts = Contexts(data, config)
    network = sized_network(config, vocabulary, contexts.vocabulary, len(data.classes))
    stages = Stages(config, data, network, Inputs(vocabulary.encode(data.texts)), contexts)
    return stages.task(stages.initial_params(), generate=True, classify=True)


def tuning_task(data: Dataset, batch_size: int, source: str) -> Task:
    encoder = BertEncoder.fetch(source)
    config = PACSPlusConfig(fine_tune_layers=encoder.config.bert.layers, batch_size=batch_size)
    unread = WordVectors(["word"], np.zeros((1, config.embedding_size), np.float32))
    features = Features(Ngrams.fit(["word"]), unread, encoder)
    plan, weights = make_plan(config, data, EXPERTS), np.ones(len(data.texts), np.float32)
    given: Any = features, Workspace(), features.ngrams.transform, {}
    fold = Fold("judged", config, plan, data, np.zeros(0, int), weights, *given)
    return fine_tuning_task(encoder, fold)


def pacs(folder: Path) -> Lap:
    inputs = saved(folder)
    return _updates(pacs_task(inputs["data"], inputs["words"]), inputs["plan"])


def fine_tuning(folder: Path) -> Lap:
    inputs = saved(folder)
    return _updates(
        tuning_task(inputs["data"], inputs["batch_size"], inputs["encoder"]), inputs["plan"]
    )


def gr_gcn(folder: Path) -> Lap:
    inputs = saved(folder)
    labels, split = inputs["labels"], inputs["split"]
    marks = sparse.csr_array((np.ones(len(labels), bool), labels, np.arange(len(labels) + 1)))
    classes = list(map(str, range(marks.shape[1])))
    data = Dataset([""] * len(labels), marks, classes, [], split, multi_label=False)
    task = network_task(
        GRGCNConfig(batch_size=len(labels)), data, inputs["adjacency"], inputs["features"]
    )
    return _updates(task, task.plan(np.random.default_rng(0)), validate=True)


def embedding(folder: Path, rounded: bool = True) -> Lap:
    inputs = saved(folder)
    encoder = BertEncoder.fetch(inputs["encoder"])
    encoder = encoder.with_8_bit_products(inputs["texts"]) if rounded else encoder
    return lambda: encoder.embed(inputs["texts"])


embedding_in_float32 = functools.partial(embedding, rounded=False)


def machine_rates() -> Result:
    """The better of NumPy's and XLA's float32 matrix product, and an update in place of 1 GB."""
    square = np.random.default_rng(0).random((2048, 2048), np.float32)
    on_device, values = jnp.asarray(square), [jnp.ones(1 << 28)]
    product, add = jax.jit(jnp.matmul), jax.jit(lambda old: old + 1, donate_argnums=0)
    seconds = min(
        _fastest(lambda: square @ square),
        _fastest(lambda: product(on_device, on_device).block_until_ready()),
    )
    passing = _fastest(lambda: values.append(add(values.pop()).block_until_ready()))
    return {"operations": 2 * len(square) ** 3 / seconds, "bytes": 2 * values[0].nbytes / passing}


def _fastest(work: Callable[[], object]) -> float:
    seconds = []
    for _ in range(8):
        started = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - started)
    return min(seconds)


def _updates(task: Task, plan: list[np.ndarray], *, validate: bool = False) -> Lap:
    stepper = stepper_for(
        task, {"params": task.params, "optimizer": task.optimizer.init(task.params)}
    )
    rng, numbers = np.random.default_rng(0), itertools.count()

    def lap() -> None:
        for rows in plan:
            stepper.step(rows, task.gather(rows, rng), next(numbers))
        if validate and task.validate:
            task.validate(stepper.params())

    return lap
