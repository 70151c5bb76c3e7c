"""The wheel, unpacked away from the checkout, as `pip install` leaves it."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = ("launch", "pacs_jax", "gcn_jax", "shorttext_jax")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    source, site = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("site")
    for name in PACKAGES:
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    command = [sys.executable, "-m", "build", "--wheel", "--no-isolation"]
    subprocess.run(command, cwd=source, check=True, capture_output=True)
    (wheel,) = source.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
    return site


def test_the_wheel_has_every_file_of_the_packages(site):
    def files(root):
        paths = (path for name in PACKAGES for path in (root / name).rglob("*.*"))
        return {path.relative_to(root) for path in paths if path.suffix != ".pyc"}

    assert files(site) == files(ROOT)
    (entry_points,) = site.glob("*.dist-info/entry_points.txt")
    assert "shorttext = shorttext_jax.__main__:main" in entry_points.read_text()


def test_the_command_trains_and_predicts_beside_another_package_named_launch(
    site, train_flags, tmp_path
):
    (tmp_path / "launch.py").write_text("raise SystemExit('the wrong launch')")

    def shorttext(*arguments, text=""):
        return subprocess.run(
            [sys.executable, "-m", "shorttext_jax", *arguments],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": str(site)},
            input=text,
            capture_output=True,
            text=True,
        )

    flags = "--flagfile=launch/flags/paper/gr_gcn.flags", *train_flags("gr_gcn", "run")
    assert (trained := shorttext("train", *flags)).returncode == 0, trained.stderr
    found = shorttext("predict", "--workdir=run", "--data=-", "--output=-", text="rocket orbit\n")
    assert found.stdout.startswith("text,label,probability\nrocket orbit,space,")
    assert shorttext("explain", "--help").stdout.startswith("usage: shorttext explain")
    assert shorttext("trian").returncode == 2
