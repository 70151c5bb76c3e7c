import os

from joblib.externals.loky.backend import context

from shorttext_jax.util.cores import usable_cores


def test_a_containers_quota_counts_unless_the_share_is_given(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(context, "_cpu_count_cgroup", lambda _: 3)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert usable_cores() == 3
    monkeypatch.setenv("OMP_NUM_THREADS", "5")
    assert usable_cores() == 5
