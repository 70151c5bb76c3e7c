import threading

import numpy as np
import pytest

from pacs_jax.plus.config import PACSPlusConfig
from shorttext_jax.text import corpus
from shorttext_jax.text.word_vectors import train_word2vec
from shorttext_jax.training.workspace import Workspace

CONFIG = PACSPlusConfig(embedding_size=4)
SENTENCES = ["red apple", "green apple", "red car"]


def test_other_work_runs_while_the_vectors_train_and_leaves_them_alike(monkeypatch):
    both_running = threading.Barrier(2, timeout=60)

    def train(*inputs):
        both_running.wait()
        return train_word2vec(*inputs)

    monkeypatch.setattr(corpus, "train_word2vec", train)
    found = corpus.word2vec_stage(CONFIG, SENTENCES, Workspace(), meanwhile=both_running.wait)
    np.testing.assert_equal(found, train_word2vec(SENTENCES, 4, CONFIG.seed))


def test_an_interrupt_does_not_wait_for_the_vectors(monkeypatch, tmp_path):
    released, finished = threading.Event(), threading.Event()

    def train(*_):
        released.wait(60)
        finished.set()

    def interrupt():
        raise KeyboardInterrupt

    monkeypatch.setattr(corpus, "train_word2vec", train)
    with pytest.raises(KeyboardInterrupt):
        corpus.word2vec_stage(CONFIG, SENTENCES, Workspace(tmp_path), meanwhile=interrupt)
    assert not finished.is_set()
    released.set()
    assert not list(tmp_path.rglob("*.npz"))
