import errno
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import f1_score
from tensorboardX.proto.event_pb2 import Event

from launch import train
from launch.docstrings import docstring_tables
from shorttext_jax.models import MODELS
from shorttext_jax.runs import model_folder
from shorttext_jax.util.flagfile import format_flags, read_flags


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


@pytest.fixture
def used(trained, tmp_path):
    return shutil.copytree(trained("gr_gcn"), tmp_path / "run")


@pytest.mark.parametrize("model", ["pacs", "gr_gcn"])
def test_a_run_folders_figures_are_those_of_its_predictions(model, trained, rows):
    metrics = json.loads((trained(model) / "metrics.json").read_text())
    predictions = pd.read_parquet(trained(model) / "predictions.parquet")
    assert (metrics["model"], metrics["devices"]) == (model, 1)
    assert predictions[["id", "text", "true_label", "split"]].values.tolist() == (
        rows[["id", "text", "label", "split"]][99:].values.tolist()
    )
    for part, table in predictions.groupby("split"):
        assert metrics[part]["rows"] == len(table)
        assert metrics[part]["accuracy"] == (table.label == table.true_label).mean()
        expected = f1_score(table.true_label, table.label, average="macro")
        assert metrics[part]["macro_f1"] == pytest.approx(expected)
    history = pd.read_json(trained(model) / "history.jsonl", lines=True)
    assert metrics["validation"]["accuracy"] == pytest.approx(history.validation_accuracy.max())


def test_config_flags_repeats_the_run(launch, trained, tmp_path):
    first = trained("gr_gcn")
    assert launch("train", f"--flagfile={first}/config.flags", f"--workdir={tmp_path}")[0] == 0
    for name in ("config.flags", "model/arrays.npz", "metrics.json"):
        assert (tmp_path / name).read_bytes() == (first / name).read_bytes()


@pytest.mark.parametrize("model", ["pacs_plus", "gr_gcn_plus", "gr_gcn"])
def test_auto_picks_by_the_graph_and_more_epochs_end_as_one_longer_run(
    model, launch, train_flags, trained, tmp_path
):
    flags = [*train_flags(model, tmp_path), "--tensorboard", *["--model=auto"] * ("plus" in model)]
    assert launch("train", *flags, "--epochs=1")[0] == 0
    status, output, messages = launch("train", *flags)
    assert (status, "Resuming" in messages, f"Trained {model}" in output) == (0, True, True)
    for name in ("config.flags", "model/arrays.npz"):
        assert (tmp_path / name).read_bytes() == (trained(model) / name).read_bytes()

    history = list(map(json.loads, (tmp_path / "history.jsonl").read_text().splitlines()))
    assert bool(history) == (model == "gr_gcn")  # on so few rows, the others have no network
    found = scalars(tmp_path / "tensorboard", "network/loss") if history else []
    assert found == [(record["epoch"], pytest.approx(record["loss"])) for record in history]


def scalars(folder, tag):
    """A TFRecord is a length of 8 bytes, a checksum of 4, the event, and another checksum."""
    (path,), found = folder.iterdir(), []
    content = path.read_bytes()
    while content:
        end = 12 + int.from_bytes(content[:8], "little")
        event, content = Event.FromString(content[12:end]), content[end + 4 :]
        found += [(event.step, v.simple_value) for v in event.summary.value if v.tag == tag]
    return found


def test_other_settings_or_data_are_refused_by_name_and_harm_nothing(
    launch, train_flags, used, rows, tmp_path
):
    rows.assign(text=rows.text + " more").to_csv(tmp_path / "other.csv", index=False)
    before = contents(used)
    for change, named in [
        ({"dropout": 0.3}, "--dropout was 0.1 and is now 0.3"),
        ({"data": tmp_path / "other.csv"}, "texts differ"),
        ({"epochs": 2}, "reached epoch 30"),
        ({"data": "missing.csv", "overwrite": True}, "no such file"),
        ({"label_graph": "taxonomy", "overwrite": True}, "--taxonomy_column"),
    ]:
        status, _, messages = launch("train", *train_flags("gr_gcn", used, **change))
        assert (status, named in messages) == (2, True), messages
    assert contents(used) == before


def test_overwrite_replaces_the_run_and_spares_other_files(launch, train_flags, used):
    (used / "notes.txt").write_text("mine")
    assert launch("train", *train_flags("gr_gcn", used, epochs=2, overwrite=True))[0] == 0
    assert len((used / "history.jsonl").read_text().splitlines()) == 2
    assert (used / "notes.txt").read_text() == "mine"


def test_someone_elses_model_folder_is_never_overwritten(launch, train_flags, tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/thesis.txt").write_text("mine")
    status, _, messages = launch("train", *train_flags("gr_gcn", tmp_path, overwrite=True))
    assert (status, "not a run's folder" in messages) == (2, True)
    assert (tmp_path / "model/thesis.txt").read_text() == "mine"


def test_a_run_from_other_code_resumes_with_a_warning(launch, train_flags, used):
    record = json.loads((used / "run.json").read_text())
    (used / "run.json").write_text(json.dumps(record | {"source": "other"}))
    status, _, messages = launch("train", *train_flags("gr_gcn", used))
    assert (status, "under other code" in messages) == (0, True)


def test_a_full_disk_leaves_the_earlier_model(launch, train_flags, used, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = contents(used / "model")
    monkeypatch.setattr(model_folder, "write_text", full)
    status, _, messages = launch("train", *train_flags("gr_gcn", used, epochs=31))
    assert (status, "No space left on device" in messages) == (2, True)
    assert contents(used / "model") == before
    assert not list(used.glob(".partial*"))


def test_edges_to_unknown_ids_are_counted_and_none_left_is_an_error(
    launch, train_flags, edges, tmp_path
):
    flags = train_flags("gr_gcn", tmp_path / "run", edges=tmp_path / "edges.csv", epochs=1)
    edges.assign(source="stranger").to_csv(tmp_path / "edges.csv", index=False)
    status, _, messages = launch("train", *flags)
    assert (status, "no edge is left" in messages) == (2, True)
    edges.replace("007", "7").to_csv(tmp_path / "edges.csv", index=False)
    status, _, messages = launch("train", *flags)
    assert (status, "left out 4 edges of 300" in messages) == (0, True)
    assert "gr_gcn does not use the contexts" in messages


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--epoch=3"], "Did you mean --epochs?"),
        (["--epochs=many"], "--epochs=many: it takes one whole number"),
        (["--learning_rate=0,01"], "--learning_rate=0,01: it takes one number"),
        (["--fold=5"], "0/5 tests on the first of five"),
        (["--fold=0/1"], "N at least 2"),
        (["--epochs=0"], "--epochs must be at least 1"),
        (["--learning_rate=nan"], "must be finite"),
        (["--overwrite", "false"], "Unexpected argument 'false'"),
        (["--model=bert"], "--model must be auto or one of"),
        (["--context_loss=mse"], "reverse_kl or kl or"),
        (["--label_threshold=0.5"], "pacs does not have it"),
        (["--edges=edges.csv"], "--edges does not apply to pacs"),
        (["--model=gr_gcn"], "gr_gcn needs a graph"),
        (["--pipeline", "--nodecoder"], "need the decoder"),
        (["--text_column=txt"], "'text'"),
        (["--flagfile=none.flags"], "Cannot read the flag file none.flags"),
        (["--data="], "--data is required"),
    ],
)
def test_mistakes(arguments, message, launch, files, tmp_path):
    base = ["--model=pacs", f"--data={files / 'rows.csv'}", f"--workdir={tmp_path / 'run'}"]
    status, output, messages = launch("train", *base, *arguments)
    assert (status, output, messages.count("\n")) == (2, "", 1)
    assert message in messages
    assert not (tmp_path / "run").exists()


def test_flag_files_as_people_type_them(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    lines = [
        "\ufeff--data='~/my news.csv'  # quoted",
        "",
        "  --workdir runs/a#1",
        "--text_column=Product Title # as in the sheet",
        '--label_separator=" # "',
        "--context_column= # off",
        "--nodecoder  # ablation",
        "--epochs = 3",
    ]
    (tmp_path / "a.flags").write_bytes("\r\n".join(lines).encode())
    assert train.COMMAND.parse(["--flagfile", "~/a.flags", "--epochs=4"]) == {
        "data": f"{tmp_path}/my news.csv",
        "workdir": "runs/a#1",
        "text_column": "Product Title",
        "label_separator": " # ",
        "context_column": "",
        "decoder": False,
        "epochs": 4,
    }


@pytest.mark.parametrize("value", ["", " ", "\t", "#", "a #b", "'a'", '"', 'a" #"', "a=b", "C:\\x"])
def test_written_flags_read_back(value, tmp_path):
    (tmp_path / "a.flags").write_text(format_flags({"name": value}))
    assert list(read_flags(tmp_path / "a.flags")) == [f"--name={value}"]


def test_a_flag_file_that_includes_itself_is_refused(launch, tmp_path):
    (tmp_path / "a.flags").write_text(f"--flagfile={tmp_path}/a.flags")
    assert "includes itself" in launch("train", f"--flagfile={tmp_path}/a.flags")[2]


@pytest.mark.parametrize("model", ["pacs", "gr_gcn"])
def test_the_papers_flag_files_are_the_defaults_from_any_folder(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flagfile = Path("launch/flags/paper") / f"{model}.flags"
    given = train.COMMAND.parse([f"--flagfile={flagfile}", "--data=x", "--workdir=y"])
    assert train.model_config(given, earlier=None) == MODELS[model].config()()


def test_the_quickstart_data_has_summaries_contexts_and_edges():
    rows, edges = (table.to_pandas() for table in docstring_tables())
    row = rows.set_index("id").loc["scipy.signal.butter"]
    assert (row.text, row.label) == (
        "Butterworth digital and analog filter design.",
        "scipy.signal",
    )
    assert "Parameters" in row.context
    assert ["scipy.signal.butter", "scipy.signal.buttord"] in edges.values.tolist()
    assert rows.text.is_unique
    assert len(rows) > 1000
