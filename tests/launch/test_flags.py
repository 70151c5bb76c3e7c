import pytest

from launch import train
from shorttext_jax import InputError


def test_a_typed_flag_prevails_wherever_it_stands_and_a_later_file_over_an_earlier(tmp_path):
    (tmp_path / "a").write_text("--data=old.csv\n--workdir=a\n--seed=1\n--overwrite")
    (tmp_path / "b").write_text(f"--seed=5\n--flagfile={tmp_path}/a\n--workdir=b")
    files = [f"--flagfile={tmp_path}/a", "--flagfile", f"{tmp_path}/b"]
    given = train.COMMAND.parse(["--data", "new.csv", "--nooverwrite", *files])
    assert given == {"data": "new.csv", "workdir": "b", "seed": 1, "overwrite": False}


def test_a_second_file_does_not_replace_the_first():
    with pytest.raises(InputError, match=r"twice: train\.csv and test\.csv.*--test_data"):
        train.COMMAND.parse(["--data=train.csv", "--data", "test.csv", "--workdir=run"])


def test_new_files_are_cut_as_in_training_only_if_they_have_its_layout(
    launch, train_flags, rows, tmp_path
):
    (tmp_path / "rows.txt").write_text("\n".join(rows.label + " " + rows.text))
    layout = {"data": tmp_path / "rows.txt", "columns": "label,text", "separator": "space"}
    assert launch("train", *train_flags("student", tmp_path / "run", **layout))[0] == 0
    files = {
        "same.txt": "food hot soup\n" * 5,
        "plain.txt": "hot soup\n" * 20 + "food is hot\n" * 5,
        "new.csv": "text\nhot soup\n",
    }
    for name, content in files.items():
        (tmp_path / name).write_text(content)
        flags = f"--workdir={tmp_path}/run", f"--data={tmp_path / name}", "--output=-"
        assert launch("predict", *flags)[1].splitlines()[1].startswith("hot soup,"), name
