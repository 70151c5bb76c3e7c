import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shorttext_jax.data.near_copies import copies_among, copy_groups


@pytest.fixture(scope="module")
def titles():
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("abcdefgh"), 6)) for _ in range(500)]
    return [" ".join(rng.choice(words, rng.integers(2, 7))) for _ in range(120)]


@pytest.mark.parametrize(
    "forms",
    [
        ["{} - Red", "{} - Blue", "{} - Green"],
        ["{} red", "{} blue", "{}"],
        ["Re: {}", "Fwd: {}", "{}"],
        ["{}.", "{}!", "{}?"],
        ["{}, Light Blue", "{}, Dark Red", "{} (Green)"],
        ["{} - 红色", "{} - 蓝色", "{}"],
        ["{} 10234", "{} 77120", "{} 5"],
    ],
)
def test_a_title_is_grouped_with_its_variants_and_with_nothing_else(titles, forms):
    texts = [form.format(title) for title in titles for form in forms]
    assert copy_groups(texts).tolist() == np.arange(len(titles)).repeat(3).tolist()


def test_texts_that_differ_in_their_telling_word_stay_apart(titles):
    texts = [f"what is my {title.split()[0]}" for title in titles[:5]]
    texts += [f"Acme - {title}" for title in titles[5:10]]
    filler = [f"what is my {title}" for title in titles[10:]]
    assert len(set(copy_groups(texts + filler)[:10])) == 10


def test_a_template_that_fills_the_file_is_no_family():
    texts = [f"where is my order number {number}" for number in range(100)]
    assert copy_groups([*texts, texts[0] + "?"]).tolist() == [*range(100), 0]


def test_texts_without_words_are_copies_only_if_equal():
    assert copy_groups(["", "", "!!", "??", "!!", "🙂"]).tolist() == [0, 1, 2, 3, 2, 4]
    assert copies_among(["a b"], []).tolist() == [False]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.text("ab 1-,(É", max_size=12), max_size=20))
def test_the_order_of_the_rows_changes_no_group(texts):
    forwards, backwards = copy_groups(texts), copy_groups(texts[::-1])[::-1]
    np.testing.assert_array_equal(forwards[:, None] == forwards, backwards[:, None] == backwards)
