import json

import pytest

from shorttext_jax.encoders import choice
from tests.tiny_bert import write_json, write_model

ENGLISH = ["where does this parcel arrive", "change delivery address", "cancel both orders"] * 10
VOCABULARY = {*" ".join(ENGLISH).split(), "total", "samsung"} - {"orders"} | {"order"}
SPANISH = "dónde está el paquete total"


@pytest.mark.parametrize(
    ("texts", "english"),
    [
        (ENGLISH, True),
        ([text.upper() for text in ENGLISH], True),
        ([*ENGLISH, SPANISH, "Где посылка"], True),
        ([*ENGLISH, *[SPANISH] * 6], False),
        ([*ENGLISH, *["包裹在哪"] * 6], False),
        (["XK4410-BLKXL", "4x6 10", "", "🙂"], True),
        ([SPANISH], False),
        (["Paket", "Rechnung", "Samsung"], False),
        (["samsung 手机壳"], False),
        (["मेरा पार्सल कहाँ है"], False),
    ],
)
def test_english_is_told_from_other_and_mixed_languages(texts, english):
    assert choice.is_english(texts, VOCABULARY) == english


@pytest.mark.parametrize("language", ["ENGLISH", "MULTILINGUAL"])
def test_the_choice_is_shown_recorded_and_kept(language, launch, rows, tmp_path, monkeypatch):
    import transformers

    folders = {name: str(write_model(tmp_path / name)) for name in ("ENGLISH", "MULTILINGUAL")}
    backend = transformers.AutoTokenizer.from_pretrained(folders["ENGLISH"]).backend_tokenizer
    write_json(tmp_path / "ENGLISH/tokenizer.json", json.loads(backend.to_str()))
    for name, folder in folders.items():
        monkeypatch.setitem(choice.CHOICES, folder, choice.CHOICES[getattr(choice, name)])
        monkeypatch.setattr(choice, name, folder)
    tables = [rows, rows.assign(text=[text[::-1] for text in rows.text])]
    for name, table in zip(folders, tables, strict=True):
        table.to_csv(tmp_path / f"{name}.csv")
    (other,) = folders.keys() - {language}
    flags = f"--data={tmp_path}/{language}.csv", f"--workdir={tmp_path}/run"
    status, _, messages = launch("train", *flags)
    assert (status, f"Encoder: {folders[language]}, since" in messages) == (0, True)
    assert f"{90 if language == 'ENGLISH' else 480} MB" in messages
    assert f"--encoder={folders[language]}\n" in (tmp_path / "run/config.flags").read_text()
    flags = f"--data={tmp_path}/{other}.csv", f"--workdir={tmp_path}/next", "--encoder=auto"
    assert launch("train", *flags, f"--init_from={tmp_path}/run")[0] == 0
    assert f"--encoder={folders[language]}\n" in (tmp_path / "next/config.flags").read_text()
