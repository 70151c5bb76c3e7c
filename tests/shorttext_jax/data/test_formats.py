"""The publishers' layouts, read from files and through their TFDS builders."""

import importlib
import json
import socket
import urllib.error

import pytest

from shorttext_jax.data.links import resolve_links
from shorttext_jax.data.load import load_dataset, load_query
from shorttext_jax.data.options import DataOptions
from shorttext_jax.util.errors import InputError

FILES = {
    "huffpost": (
        "news.json",
        '{"category": "ARTS", "headline": "One", "short_description": "first"}\r\n'
        '{"category": "TECH", "headline": "Two", "short_description": ""}\r\n',
    ),
    "arxiv": (
        "papers.json",
        json.dumps(
            [
                {"id": "1v1", "title": "A\n  b", "summary": "c\nd", "tag": "[{'term': 'cs.AI'}]"},
                {"id": "2v1", "title": "E", "tag": "[{'term': 'cs.CL', 'x': None}, {'term': 'y'}]"},
            ]
        ),
    ),
    "amazon_reviews": (
        "reviews.tsv.gz",
        "product_id\tproduct_title\tproduct_category\treview_body\n"
        'B1\t"Best nail\tTools\tgood<br />cheap\n'
        'B2\t"Doll"\tToys\t1 &lt; 2\nB1\tNail\tTools\t5" long\n',
    ),
    "amazon_meta": (
        "meta.json.gz",
        "{'asin': '01', 'title': 'Bow &amp; rosin', 'categories': [['Music', 'Bows'], ['X']],"
        " 'related': {'also_viewed': ['02', 'gone'], 'also_bought': ['03']}}\n"
        "{'asin': '02', 'categories': [['Music', 'Reeds']], 'note': 'C:\\d'}\n"
        '{"asin": "03", "title": "Reed", "category": ["Music", "Reeds"], "also_view": ["02"]}\n',
    ),
    "rotten_tomatoes": (
        "all_movie.csv",
        ",Description,Genre,Title,Year\n0,old,Drama,Heat,1972\n1,new,Action,Heat,1995\n"
        "2,new,Drama,Heat,1995\n3,none,,Other,\n",
    ),
}


@pytest.fixture
def published(load):
    return lambda layout, **options: load(*FILES[layout][::-1], format=layout, **options)


def test_huffpost(published):
    dataset, _ = published("huffpost")
    assert (dataset.texts, dataset.contexts) == (["One", "Two"], ["first", ""])
    assert (dataset.classes, dataset.ids) == (["ARTS", "TECH"], None)


def test_a_column_flag_overrides_the_layout(published):
    dataset, _ = published("huffpost", context_column="", id_column="headline")
    assert (dataset.contexts, dataset.ids) == (None, ["One", "Two"])


def test_arxiv_takes_the_first_tag(published):
    dataset, _ = published("arxiv")
    assert (dataset.texts, dataset.contexts) == (["A b", "E"], ["c d", ""])
    assert (dataset.classes, dataset.multi_label) == (["cs.AI", "cs.CL"], False)


def test_amazon_reviews_are_unquoted_and_merged_by_product(published):
    dataset, summary = published("amazon_reviews")
    assert dataset.texts == ['"Best nail', '"Doll"']
    assert dataset.contexts == ['good cheap\n5" long', "1 < 2"]
    assert "kept the first text of 1 id" in summary.warnings[0]


def test_amazon_reviews_saved_again_with_quotes(load):
    content = '"product_title"\t"product_category"\n"5"" nail"\t"Tools"\n"Doll"\t"Toys"\n'
    assert load(content, "reviews.tsv", format="amazon_reviews")[0].texts == ['5" nail', "Doll"]


def test_amazon_meta_gives_the_graph_and_the_taxonomy(published):
    dataset, _ = published("amazon_meta", validation_share=0)
    assert (dataset.texts, dataset.multi_label) == (["Bow & rosin", "", "Reed"], False)
    assert dataset.paths == [("Music", "Bows"), ("Music", "Reeds")]
    assert dataset.links.edges.toarray().tolist() == [[0, 1, 0], [1, 0, 1], [0, 1, 0]]


def test_a_format_whose_own_edges_all_lead_elsewhere_is_no_error(save):
    query = load_query(save(*FILES["amazon_meta"]), DataOptions(format="amazon_meta"))
    links, warnings = resolve_links(query.links, ["01"])
    assert links.edges.nnz == 0
    assert "left out 3 edges" in warnings[0]


def test_rotten_tomatoes_merges_genres_but_not_remakes(published, label_names):
    dataset, _ = published("rotten_tomatoes")
    assert dataset.ids == ["Heat (1972)", "Heat (1995)", "Other"]
    assert label_names(dataset) == [["Drama"], ["Action", "Drama"], []]
    assert dataset.multi_label


@pytest.mark.parametrize(
    "title", ["open({marker!r}, 'w')", "[" * 999, "-" * 99_999 + "1", "{{[]}}"]
)
def test_literals_are_never_evaluated(title, load, tmp_path):
    line = "{'asin': '1', 'title': " + title.format(marker=str(tmp_path / "ran")) + "}\n"
    with pytest.raises(InputError, match="line 1 is not a plain Python literal"):
        load(line, "meta.json", format="amazon_meta")
    assert not (tmp_path / "ran").exists()


def test_the_wrong_format_is_named(load):
    with pytest.raises(InputError, match=r"no column 'title'.*--format=arxiv"):
        load(*FILES["huffpost"][::-1], format="arxiv")
    with pytest.raises(InputError, match=r"line 1 .*--format=amazon_meta"):
        load(*FILES["amazon_meta"][::-1])
    with pytest.raises(InputError, match="record 1: 'tag' is not as its publisher writes it"):
        load('[{"title": "A", "tag": "cs.AI"}]', "papers.json", format="arxiv")


@pytest.mark.parametrize(
    ("name", "layout", "rows"),
    [
        ("News_Category_Dataset_v*.json", "huffpost", 300),
        ("arxivData.json", "arxiv", 5),
        ("meta2014_Musical_Instruments_100.json.gz", "amazon_meta", 100),
        ("meta2018_Appliances_100.json.gz", "amazon_meta", 100),
    ],
)
def test_the_publishers_own_files(name, layout, rows, public_data):
    dataset, _ = load_dataset(str(public_data / "native" / name), DataOptions(format=layout))
    assert len(dataset.texts) == rows
    assert not any("&amp;" in text or "\n" in text for text in dataset.texts + dataset.classes)
    assert (dataset.links is not None) == (layout == "amazon_meta")


def test_titles_that_are_only_html_are_refused(public_data):
    path = public_data / "native" / "meta2018_Magazine_Subscriptions_dirty.json.gz"
    with pytest.raises(InputError, match="no usable text"):
        load_dataset(str(path), DataOptions(format="amazon_meta"))


@pytest.fixture
def tfds(monkeypatch, tmp_path):
    """TFDS with an empty folder, in a process that fails the test if it looks for any host."""
    pytest.importorskip("array_record")
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *_, **__: pytest.fail(f"sought {host}"))
    return pytest.importorskip("tensorflow_datasets")


def builder_of(layout):
    builders = importlib.import_module("shorttext_jax.data.builders")
    return next(cls for cls in builders.LayoutBuilder.__subclasses__() if layout == cls.FORMAT)


@pytest.mark.usefixtures("tfds")
@pytest.mark.parametrize("layout", FILES)
def test_a_builder_gives_the_dataset_of_its_files(layout, save, published, plain):
    name = builder_of(layout)(source=save(*FILES[layout])).prepare()
    assert plain(load_dataset(name, DataOptions())[0]) == plain(published(layout)[0])


@pytest.mark.usefixtures("tfds")
def test_a_changed_file_is_prepared_again(save):
    file, content = FILES["huffpost"]
    builder_of("huffpost")(source=save(file, content)).prepare()
    name = builder_of("huffpost")(source=save(file, content.replace("One", "New"))).prepare()
    assert load_query(name, DataOptions()).texts == ["New", "Two"]


def test_any_text_set_is_read_with_its_label_names_and_splits(tfds, label_names):
    class TinyNews(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            features = {"title": tfds.features.Text(), "description": tfds.features.Text()}
            features["label"] = tfds.features.ClassLabel(names=["World", "Sports"])
            return tfds.core.DatasetInfo(
                builder=self, features=tfds.features.FeaturesDict(features), disable_shuffling=True
            )

        def _split_generators(self, dl_manager):
            labels = {"train": [0, 1], "test": [1], "unsupervised": [-1]}
            return {split: self._generate_examples(labels[split]) for split in labels}

        def _generate_examples(self, labels):
            for key, label in enumerate(labels):
                yield key, {"title": f"é {label}", "description": "long", "label": label}

    dataset, _ = load_dataset("tfds:tiny_news", DataOptions())
    assert (dataset.texts[0], dataset.contexts[0]) == ("é 0", "long")
    assert label_names(dataset) == [["World"], ["Sports"], ["Sports"], []]
    assert dataset.split.tolist() == [0, 0, 2, 3]


@pytest.mark.usefixtures("tfds")
def test_no_network_is_told_before_any_download(monkeypatch):
    def offline(request, timeout):
        assert timeout <= 5
        raise urllib.error.URLError("unreachable")

    monkeypatch.setattr("urllib.request.urlopen", offline)
    with pytest.raises(InputError, match="must be downloaded, but there is no network"):
        load_dataset("tfds:ag_news_subset", DataOptions())


@pytest.mark.usefixtures("tfds")
@pytest.mark.parametrize("name", ["no_such_set", "", "not a name"])
def test_an_unknown_set_is_refused(name):
    with pytest.raises(InputError, match=f"tfds:{name}"):
        load_dataset(f"tfds:{name}", DataOptions())
