import pickle
import shutil

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shorttext_jax
from shorttext_jax import InputError, Predictor
from shorttext_jax.serving import predictor


def test_every_kind_of_batch_gives_what_predict_writes(
    name, trained, launch, rows, files, tmp_path
):
    flags = (
        f"--workdir={trained(name)}",
        f"--data={files}/rows.csv",
        f"--output={tmp_path}/o.parquet",
    )
    launch("predict", *flags, "--top_k=2", "--threshold=0.6", "--keep_columns=label")
    own = Predictor(trained(name), top_k=2, threshold=0.6, keep_columns=["label"])
    table = pa.table({name: list(rows[name]) for name in rows})
    batches = list(own(iter([*table.to_batches(64), table.to_batches()[0][:0]])))
    assert [len(batch) for batch in batches] == [64, 64, 22, 0]
    for found in (own(table), pa.Table.from_batches(batches, own.schema(table.schema))):
        expected = pq.read_table(tmp_path / "o.parquet")
        pd.testing.assert_frame_equal(found.to_pandas(), expected.to_pandas(), atol=1e-5)


def test_it_pickles_small_and_a_process_loads_the_model_once(trained, tmp_path, monkeypatch):
    folder, loads = shutil.copytree(trained("student"), tmp_path / "run"), []
    load = predictor.load_model
    monkeypatch.setattr(predictor, "load_model", lambda own: loads.append(own) or load(own))
    own, batch = Predictor(folder, text_column="title"), pa.table({"title": ["soup", None]})
    assert own(batch)["label"][0].as_py() == "food"
    assert len(pickled := pickle.dumps(own)) < 1000
    assert (pickle.loads(pickled)(batch), len(loads)) == (own(batch), 1)
    predictor._loaded.cache_clear()
    shorttext_jax.load(trained("pacs_plus")).save(folder)
    with pytest.raises(InputError, match="has changed"):
        own(batch)


def test_what_it_cannot_do_right_is_refused(trained):
    own = Predictor(trained("gr_gcn_plus"))
    for batch, message in [
        (pa.table({"id": ["001"], "text": ["another text"]}), "affect each other"),
        (pa.table({"title": ["soup"], "url": ["a"]}), "text_column"),
        (pa.table({"text": [["a soup", "a goal"]]}), "one text a row"),
        ({"text": ["soup"]}, "batch_format"),
    ]:
        with pytest.raises(InputError, match=message):
            own(batch)
