"""Scripts without spaces, with combining marks and from right to left, with no encoder."""

import itertools

import pandas as pd
import pytest

import shorttext_jax
from shorttext_jax.text.tokens import word_pieces

pytestmark = pytest.mark.filterwarnings("ignore::shorttext_jax.InputWarning")

# What parts words; words for food and for sport; and words of neither.
SCRIPTS = {
    "chinese": ("", "面包 米饭 饺子", "足球 比赛 教练", "今天 我们 喜欢 非常"),
    "japanese": ("", "寿司 ラーメン 味噌", "サッカー 試合 野球", "今日 とても すき です"),
    "thai": ("", "ข้าว ขนม แกง", "ฟุตบอล กีฬา มวย", "วันนี้ ชอบ มาก เรา"),
    "hindi": (" ", "रोटी चावल मिठाई", "खेल मैच गेंद", "आज बहुत हमें पसंद"),
    "arabic": (" ", "خُبْز أَرُزّ حَسَاء", "كُرَة مُبَارَاة مَلْعَب", "اليوم نحب جدا هذا"),
}


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_model_and_its_student_learn_the_words_and_explain_by_them(script, launch, tmp_path):
    gap, food, sport, others = SCRIPTS[script]
    rows = [
        (gap.join([before, word, after]), words.split()[0])
        for words in (food, sport)
        for word in words.split()
        for before, after in itertools.permutations(others.split(), 2)
    ]
    pd.DataFrame(rows, columns=["text", "label"]).to_csv(tmp_path / "rows.csv")
    data = f"--data={tmp_path}/rows.csv", "--embedding_size=12"
    assert launch("train", *data, f"--workdir={tmp_path}/teacher", "--encoder=none")[0] == 0
    more = f"--teacher={tmp_path}/teacher", f"--workdir={tmp_path}/student", "--epochs=2"
    assert launch("distill", *data, *more)[0] == 0
    filler = others.split()[0]
    for folder, words in itertools.product(("teacher", "student"), (food, sport)):
        label, word, _ = words.split()
        found = shorttext_jax.load(tmp_path / folder).explain(gap.join([filler, word, filler]))
        assert (found.label, found.probability > 0.7) == (label, True)
        assert found.words[0].word in word and len(found.words[0].word) > 1


def test_a_run_without_spaces_is_cut_at_its_unknown_and_rare_pairs():
    ranks = {"足球": 0, "比赛": 1, "球比": 2}
    assert word_pieces("NBA足球比赛好, कि", ranks)[1::2] == ["NBA", "足球", "比赛", "好", "कि"]
    assert word_pieces("ข้าว", {})[1::2] == ["ข้", "า", "ว"]
    assert "".join(word_pieces(text := "「足球」ー ำ a\u0301 ้", ranks)) == text
