import dataclasses
import json
import re
import shlex
import subprocess
import sys
import venv
from pathlib import Path

import numpy as np
import onnx
import pytest

import shorttext_jax
from shorttext_jax.inference.calibration import Calibration
from shorttext_jax.serving import onnx_export, onnx_student
from shorttext_jax.serving.onnx_export import run_export

pytestmark = pytest.mark.filterwarnings("ignore::shorttext_jax.InputWarning")

TESTS = Path(__file__).parents[2]
TEXTS = [
    "Rocket ORBIT!",
    "",
    "soups and bread",
    "zzqx",
    "the",
    "goal " * 700,
    "café 足球 [SEP] <unk>",
]


@pytest.mark.parametrize("several", [False, True], ids=["one label", "several"])
@pytest.mark.parametrize("transformer", [False, True], ids=["words", "transformer"])
def test_the_files_alone_give_predicts_probabilities(
    transformer, several, fit, rows, bert, tmp_path
):
    labels = [
        [own, "new"] if "new" in t else [own] for t, own in zip(rows.text, rows.label, strict=True)
    ]
    settings = {"encoder": bert} if transformer else {}
    model = fit("student", labels=labels if several else None, settings=settings)
    bent = dataclasses.replace(
        Calibration.none(), line=np.float32([0.7, 0.2]), bend=np.array(0.0 if several else 0.5)
    )
    model._model = dataclasses.replace(model._model, calibration=bent)
    model.save(tmp_path / "student")
    sizes = [
        shorttext_jax.export(tmp_path / "student", tmp_path / str(int8), int8=int8)["megabytes"]
        for int8 in (False, True)
    ]
    onnx.checker.check_model(tmp_path / "False/model.onnx", full_check=True)
    for texts in (TEXTS, [""], *([text] for text in TEXTS[:2])):
        expected = model.predict_proba(texts)
        np.testing.assert_allclose(run_export(tmp_path / "False", texts), expected, atol=1e-5)
        np.testing.assert_allclose(run_export(tmp_path / "True", texts), expected, atol=0.1)
    config = json.loads((tmp_path / "False/config.json").read_text())
    assert list(config["id2label"].values()) == model.classes_.tolist()
    assert ("threshold" in config, sizes[0] != sizes[1]) == (several, True)


def test_a_teachers_prompt_is_inside_the_tokenizer(fit, rows, bert, small, tmp_path):
    teacher = fit("pacs_plus", settings={"encoder": bert, "encoder_prompt": "red toy"})
    teacher.save(tmp_path / "teacher")
    student = shorttext_jax.create("student", **small["student"], encoder="teacher")
    student.distill(tmp_path / "teacher", rows.text[:20]).save(tmp_path / "student")
    encoders = [own._model.scorer.pretrained() for own in (teacher, student)]
    np.testing.assert_allclose(*(own.embed(["soup"]) for own in encoders), atol=1e-6)
    assert shorttext_jax.export(tmp_path / "student", tmp_path / "out")["difference"] < 1e-5


def test_the_manuals_python_needs_two_libraries_and_transformers_reads_the_tokenizer(
    trained, spawn, tmp_path
):
    import transformers

    shorttext_jax.export(trained("student"), tmp_path / "exported")
    manual = (TESTS.parent / "docs/deploying.md").read_text()
    code = re.search(r"```python\n(import json.*?)```", manual, re.S)[1]
    start = f"import os, sys; os.chdir({str(tmp_path)!r}); "
    start += "sys.modules.update(shorttext_jax=None, jax=None)\n"
    assert spawn("-c", start + code).communicate()[0].split()[0] == "space"
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "exported")
    own = shorttext_jax.load(trained("student"))._model.scorer.tokenizer.tokenize(TEXTS[:1])
    assert tokenizer(TEXTS[0]).input_ids == own.values.tolist()


def test_an_export_that_differs_is_refused_and_leaves_the_earlier_one(
    launch, trained, tmp_path, monkeypatch
):
    flags = f"--workdir={trained('student')}", f"--output={tmp_path}"
    assert launch("export", *flags)[0] == launch("export", *flags)[0] == 0
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    monkeypatch.setattr(onnx_student, "_calibrated", lambda _, logits: logits * 0.5)
    status, _, messages = launch("export", *flags)
    assert (status, f"over {onnx_export.TOLERANCE:g}" in messages) == (2, True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_it_writes_over_nobody_elses_files(launch, trained, tmp_path):
    (tmp_path / "config.json").write_text("{}")
    for output in (
        tmp_path,
        tmp_path / "config.json",
        trained("student"),
        trained("student") / "model",
    ):
        assert launch("export", f"--workdir={trained('student')}", f"--output={output}")[0] == 2
    assert [path.read_text() for path in tmp_path.iterdir()] == ["{}"]


def test_int8_reports_the_accuracy_of_the_file_that_it_wrote(launch, trained, rows, tmp_path):
    table = rows.assign(label=["sport"] * 15 + list(rows.label[15:]))
    table.to_csv(tmp_path / "rows.csv")
    flags = f"--workdir={trained('student')}", f"--output={tmp_path}/out", "--int8"
    output = launch("export", *flags, f"--data={tmp_path}/rows.csv")[1]
    given = np.unique(rows.label)[run_export(tmp_path / "out", list(rows.text)).argmax(axis=1)]
    assert f"to {np.mean(given == table.label):.1%}." in output
    assert "of 51 rows" in launch("export", *flags)[1]


@pytest.mark.parametrize("kind", ["pacs_plus", "an older student"])
def test_another_model_is_answered_with_a_command_that_works(
    kind, launch, trained, files, tmp_path
):
    folder = trained(kind) if kind == "pacs_plus" else TESTS / "saved/format_1/student"
    status, _, messages = launch("export", f"--workdir={folder}", f"--output={tmp_path}/out")
    _, command, *flags = shlex.split(re.search("shorttext distill.*", messages)[0])
    flags = [flag.replace("=FILE", f"={files}/rows.csv") for flag in flags[:-1]]
    assert (status, launch(command, *flags, f"--workdir={tmp_path}/small", "--epochs=1")[0]) == (
        2,
        0,
    )
    assert launch("export", f"--workdir={tmp_path}/small", f"--output={tmp_path}/out")[0] == 0


def test_the_next_export_removes_what_a_killed_one_left_but_not_a_live_ones(
    launch, trained, spawn, tmp_path
):
    code = f"""
import time
from pathlib import Path
from shorttext_jax.serving.folders import replacing_folder
folder = Path({str(tmp_path)!r})
with replacing_folder(str(folder / "other"), folder, lambda _: set()) as scratch:
    (scratch / "model.onnx").write_text("half")
    print("begun", flush=True)
    time.sleep(600)
"""
    process = spawn("-c", code)
    assert process.stdout.readline() == "begun\n"
    (tmp_path / ".partial-download").mkdir()
    flags = f"--workdir={trained('student')}", f"--output={tmp_path}/out"
    assert launch("export", *flags)[0] == 0
    assert list(tmp_path.glob(".partial-*/model.onnx"))
    process.kill()
    process.wait()
    (tmp_path / "out/.partial-0123abcd").mkdir()
    assert launch("export", *flags)[0] == 0
    assert list(tmp_path.rglob(".partial-*")) == [tmp_path / ".partial-download"]


@pytest.mark.parametrize("version", ["tokenizers>=1", "tokenizers==0.23.*"])
def test_the_manuals_python_runs_where_only_its_two_packages_are(
    version, fit, rows, bert, tmp_path
):
    venv.create(tmp_path / "venv")
    python = tmp_path / "venv" / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    install = [sys.executable, "-m", "pip", "--python", python, "install", "-q", "--no-compile"]
    subprocess.run([*install, "onnxruntime", version], check=True)
    manual = (TESTS.parent / "docs/deploying.md").read_text()
    code = re.search(r"```python\n(import json.*?)```", manual, re.S)[1]
    texts = [*TEXTS, "ＳＯＵＰ！ 𝐠𝐨\u00ad𝐚𝐥 ▁ $5 pate thè ǰ 😀"]
    code = re.sub(r"(?<=encode_batch\().*(?=\))", lambda _: ascii(texts), code)
    home = tmp_path / "home"
    home.mkdir()
    for settings in ({}, {"encoder": bert}):
        model = fit("student", rows.assign(text=rows.text + " pâté"), settings=settings)
        model.save(tmp_path / "student")
        shorttext_jax.export(tmp_path / "student", tmp_path / "exported")
        output = subprocess.check_output(
            [python, "-I", "-c", code], cwd=tmp_path, env={"HOME": str(home)}, text=True
        )
        found = [float(line.split()[1]) for line in output.splitlines()]
        np.testing.assert_allclose(found, model.predict_proba(texts).max(axis=1), atol=1e-5)
    assert not list(home.iterdir()), "ONNX Runtime's telemetry wrote files"
