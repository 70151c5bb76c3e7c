import os

import jax  # noqa: F401 (only a command that has imported it trims the cache)

from launch import compilation_cache


def test_an_entry_that_was_cut_short_is_written_again_without_a_warning(
    spawn, tmp_path, monkeypatch
):
    for name in [name for name in os.environ if name.startswith("JAX_") and "CACHE" in name]:
        monkeypatch.delenv(name)
    script = """
from launch.cli import Command

def action(given):
    import jax, numpy
    jax.jit(lambda x: x + 1)(numpy.ones(3))

Command("add", "", {}, action).main([])
"""

    def output():
        return spawn("-c", script, XDG_CACHE_HOME=str(tmp_path)).communicate()[0]

    assert output() == ""
    (entry,) = tmp_path.glob("shorttext-jax/*/*")
    entry.write_bytes(entry.read_bytes()[:20])
    assert (output(), entry.stat().st_size > 20) == ("", True)


def test_the_entries_that_were_used_last_are_kept(tmp_path, monkeypatch):
    (folder := tmp_path / "programs").mkdir()
    for name, used in {"a": 3, "b": 1, "c": 4, "d": 2}.items():
        (folder / f"{name}-cache").write_bytes(bytes(10))
        os.utime(folder / f"{name}-cache", (used, 0))
    monkeypatch.setattr(compilation_cache, "_MAX_BYTES", 25)
    compilation_cache.trim(folder)
    assert sorted(path.name for path in folder.iterdir()) == ["a-cache", "c-cache"]
