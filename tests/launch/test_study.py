import json
import re
import shutil
from pathlib import Path

import filelock
import pandas as pd
import pytest

from launch import study
from launch.grid import grid
from shorttext_jax.runs.run import Run
from shorttext_jax.text.word_vectors import FastTextVectors

SHIPPED = sorted((Path(study.__file__).parent / "flags/studies").glob("*.flags"))


def entries(*flags):
    return grid(study.COMMAND.parse(list(flags)), study.COMMAND.parse)


@pytest.fixture
def run(launch, files, tmp_path):
    def start(*flags, folder="study", flagfile=None):
        places = f"--data={files}/rows.csv", f"--workdir={tmp_path / folder}"
        found = launch("study", *filter(None, [flagfile]), *places, *flags)
        path = tmp_path / folder / "runs.csv"
        return (*found, pd.read_csv(path) if path.exists() else None)

    return start


@pytest.fixture
def executed(monkeypatch):
    found, execute = [], Run.execute
    monkeypatch.setattr(Run, "execute", lambda run, *more: found.append(run) or execute(run, *more))
    return found


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.stem)
def test_a_shipped_study_prints_its_grid_without_data(path, launch, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, output, _ = launch("study", f"--flagfile={path}", "--dry_run")
    assert (status, list(tmp_path.iterdir())) == (0, [])
    assert output.endswith(f"\nRuns: {output.count('--model=')}\n")
    assert {e.flags["data"] for e in entries(f"--flagfile={path}", "--data=x.csv")} == {"x.csv"}


def test_flags_go_to_the_models_that_have_them_and_the_later_one_holds():
    flags = "--vary=model=lda,gr_gcn", "--edges=e.csv", "--topics=7", "--dropout=0.3"
    found = entries(*flags, "--vary=dropout=0,0.1", "--vary=epochs=1,2", "--epochs=5")
    assert [entry.flags for entry in found] == [
        {"model": model, **own, "dropout": dropout, "epochs": 5, "seed": 0}
        for dropout in (0, 0.1)
        for model, own in {"lda": {"topics": 7}, "gr_gcn": {"edges": "e.csv"}}.items()
    ]


def test_a_folder_gives_its_rows_and_its_graph(tmp_path):
    (tmp_path / "edges.parquet").touch()
    text, graph = entries("--vary=model=swem,gr_gcn", f"--data={tmp_path}")
    assert (text.flags["data"], "edges" in text.flags) == (f"{tmp_path}/rows.parquet", False)
    assert graph.flags["edges"] == f"{tmp_path}/edges.parquet"


def test_it_reports_each_run_and_trains_none_twice(run, executed, launch, tmp_path):
    flags = "--model=tfidf_lr", "--vary=min_count=1,20", "--vary=sample_rows=0,90", "--folds=2"
    status, output, _, runs = run(*flags, "--plots=bars,lines,gains,curves")
    assert (status, len(runs), len(executed)) == (0, 8, 8)
    for line in runs.itertuples():
        metrics = json.loads((Path(line.folder) / "metrics.json").read_text())
        assert line.accuracy == pytest.approx(metrics["test"]["accuracy"])
    mean = runs.query("row == 'min_count 20' and sample_rows == '90'").accuracy.mean()
    assert f"| {100 * mean:.1f} ±" in output
    for name in ("results.md", "results.tex", "bars.png", "lines.pdf", "curves.png"):
        assert (tmp_path / "study" / name).stat().st_size

    assert run(*flags, f"--store={tmp_path}/study", folder="other")[3].equals(runs)
    assert len(executed) == 8
    repeat = f"--flagfile={runs.folder[7]}/config.flags", f"--workdir={tmp_path}/repeat"
    assert launch("train", *repeat)[0] == 0
    assert json.loads((tmp_path / "repeat/metrics.json").read_text()) == metrics


def test_tune_once_repeats_only_what_the_first_seed_chose(run, executed):
    flags = "--model=tfidf_lr", "--tune=min_count=30,1", "--seeds=3"
    status, output, _, runs = run(*flags, "--tune_once")
    assert runs.validation[0] < runs.validation[1]
    tried = [(found.config.seed, found.config.min_count) for found in executed]
    assert (status, tried) == (0, [(0, 30), (0, 1), (1, 1), (2, 1)])
    assert f"| {100 * runs.accuracy[1:].mean():.1f} ± 0.0 |" in output


def test_a_warning_that_every_run_gives_is_shown_once(run):
    _, _, messages, runs = run("--model=tfidf_lr", "--seeds=3")
    assert (len(runs), messages.count("does not use the contexts")) == (3, 1)


def test_notrain_with_other_flags_leaves_the_tables(run):
    *_, before = run("--model=tfidf_lr", "--encoder=none")
    status, _, messages, after = run("--notrain")
    assert (status, "None of these runs" in messages, after.equals(before)) == (2, True, True)


def test_a_flag_that_a_model_ignores_is_named(launch):
    flags = "--case=a: --model=fasttext --hidden_size=3", "--dry_run"
    assert "--hidden_size has no effect on fasttext" in launch("study", *flags)[2]


@pytest.mark.parametrize(
    ("flags", "warned"),
    [
        (["--only=bert_st", "--encoder=mine"], ["encoder"]),
        (["--only=lda", "--topics=5", "--epochs=2"], ["topics"]),
        (["--only=tmn", "--only=lda", "--topics=5"], []),
        (["--only=lda", "--encoder=mine"], []),
    ],
)
def test_a_flag_that_every_case_overrules_is_named(launch, flags, warned):
    flagfile = "--flagfile=launch/flags/studies/pacs_comparison.flags"
    status, _, messages = launch("study", flagfile, *flags, "--dry_run")
    assert (status, re.findall(r"--(\w+) has no effect, since", messages)) == (0, warned)


def test_a_figure_that_is_not_what_was_asked_for_comes_with_a_warning(run):
    flags = "--model=tfidf_lr", "--sample_rows=151", "--top_classes=4", "--epochs=2"
    expected = "all the rows: there are 150", "keeps all 3 classes", "has not converged"
    messages = run(*flags)[2]
    assert all(part in messages for part in expected)
    messages = run("--model=tfidf_lr", "--sample_rows=150", "--top_classes=3")[2]
    assert not any(part in messages for part in expected)


def test_a_failed_run_stops_no_other_and_is_tried_again(run, executed, monkeypatch):
    flags = ["--case=bert: --model=bert_st --encoder=./absent", "--case=lr: --model=tfidf_lr"]
    flags += ["--case=broken: --model=tfidf_lr --min_count=1"]
    execute = Run.execute

    def failing(run, workspace):
        if getattr(run.config, "min_count", 0) == 1:
            raise ZeroDivisionError("a fault")
        return execute(run, workspace)

    with monkeypatch.context() as patch:
        patch.setattr(Run, "execute", failing)
        status, output, messages, runs = run(*flags)
    assert (status, runs.status.tolist()) == (1, ["could not be tested", "finished", "failed"])
    assert "| bert | could not be tested |" in output and "a fault" in messages
    assert run(*flags, "--notrain")[3].status.tolist() == ["not run", "finished", "not run"]
    assert run(*flags, "--only=lr,broken")[0] == 0
    assert [found.config.name for found in executed] == ["bert_st", "tfidf_lr", "tfidf_lr"]


def test_a_run_that_another_process_holds_is_left_for_last(run, executed, tmp_path, monkeypatch):
    flags = "--model=tfidf_lr", "--vary=min_count=1,2"
    first = Path(run(*flags)[3].folder[0])
    shutil.rmtree(first.parent)
    lock, execute = filelock.FileLock(tmp_path / "study/locks" / first.name), Run.execute
    lock.acquire()
    monkeypatch.setattr(Run, "execute", lambda *given: lock.release() or execute(*given))
    assert run(*flags)[0] == 0
    assert [found.config.min_count for found in executed] == [1, 2, 2, 1]


def test_models_share_word_vectors_and_noise_needs_no_training(run, executed, files, monkeypatch):
    fits, fit = [], FastTextVectors.fit
    monkeypatch.setattr(FastTextVectors, "fit", lambda *a: fits.append(a) or fit(*a))
    flags = "--embedding_size=12", "--hidden_size=8", "--epochs=30", "--learning_rate=0.1"
    varied = "--vary=model=gr_gcn,swem,tfidf_lr", "--vary=feature_noise=0,100"
    runs = run(*flags, *varied, f"--edges={files}/edges.csv")[3]
    assert (len(fits), len(executed)) == (1, 3)
    assert runs.accuracy[:3].min() > 0.9 and runs.accuracy[3:].max() < 0.6


def test_it_looks_inside_pacs(run, small, tmp_path):
    flags = [f"--{name}={value}" for name, value in small["pacs"].items()]
    flagfile = "--flagfile=launch/flags/studies/pacs_inspection.flags"
    weak = "--case=without context: --model=tfidf_lr --min_count=30"
    status, _, _, runs = run(weak, *flags, flagfile=flagfile)
    assert status == 0
    counts = re.findall(r"only .* \| (\d+) \|", (tmp_path / "study/context_words.md").read_text())
    assert int(counts[0]) - int(counts[1]) == round(30 * (runs.accuracy[0] - runs.accuracy[1])) > 0
    assert "| other words |" in (tmp_path / "study/attention.md").read_text()
    assert (tmp_path / "study/head_weights.png").stat().st_size


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--vary=dropout"], "Write --vary=NAME=A,B,C"),
        (["--vary=dropuot=0,0.1"], "Did you mean --dropout?"),
        (["--vary=dropout=0,2"], "--dropout must be below 1"),
        (["--vary=seed=1,2"], "use --seeds"),
        (["--case=a --model=lda"], "NAME: --flag=value"),
        (["--case=a: --model=swem --topics=3"], "swem does not have it"),
        (["--case=a: --seed=2"], "is for the whole study"),
        (["--vary=data=a/news,b/news"], "Two runs are both called"),
        (["--vary=model=gr_gcn,swem"], "gr_gcn needs a graph"),
        (["--case=a: --seeds=2"], "is for the whole study"),
        (["--case=a:", "--model=lda", "--case=b:", "--model=tmn"], "quote each"),
        (["--vary=model=lda,fastext"], "Did you mean fasttext?"),
        (["--model=lda,tmn"], "--vary=model=A,B"),
        (["--model=tfidf_lr", "--tune=dropout=0,0.1"], "No model of this study has --dropout"),
        (["--model=swem", "--topics=3"], "No model of this study has --topics"),
        (["--model=lstm", "--feature_noise=0.1"], "applies to gr_gcn"),
        (["--vary=model=lda,tmn", "--only=pacs"], "There are lda, tmn"),
        (["--seeds=100000"], "at most 10,000 runs"),
        (["--model=tfidf_lr", "--plots=attention"], "need the first row to be --model=pacs"),
        (["--model=pacs", "--nodecoder", "--plots=head_weights"], "both its decoder"),
        (["--plots=pie"], "--plots takes bars"),
        (["--model=tfidf_lr", "--text_column=title"], "has no column 'title'"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(run, flags, message, tmp_path):
    status, _, messages, _ = run(*flags)
    assert (status, message in messages, list(tmp_path.iterdir())) == (2, True, [])
