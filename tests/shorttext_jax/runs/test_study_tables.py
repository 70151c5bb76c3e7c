import numpy as np
import pandas as pd
import pytest
from matplotlib.axes import Axes
from scipy import stats

from shorttext_jax.runs.study import plots
from shorttext_jax.runs.study.summary import Summary
from shorttext_jax.runs.study.tables import write_results
from shorttext_jax.runs.study.trial import Place, Trial


def trials(row, scores, tuned=(), **more):
    return [
        Trial(Place(row, row, (), tuned, f"seed {seed}"), figures={"accuracy": score}, **more)
        for seed, score in enumerate(scores)
    ]


def test_a_cell_has_the_mean_the_spread_and_a_test_paired_by_seed(tmp_path):
    first, second = [0.5, 0.6, 0.8], [0.52, 0.63, 0.81]
    summary = Summary(trials("a", first) + trials("b", second)[::-1])
    assert "| b | 65.3 ± 14.6 (p 0.074) |" in write_results(summary, ["accuracy"], tmp_path)
    found = pd.read_csv(tmp_path / "results.csv").iloc[1]
    expected = np.mean(second), np.std(second, ddof=1), stats.ttest_rel(first, second).pvalue
    assert (found["mean"], found.standard_deviation, found.p_value) == pytest.approx(expected)


@pytest.mark.parametrize(("rows", "expected"), [("same", 2 * 7 / 2**6), ("other", None)])
def test_one_run_is_tested_by_the_rows_that_only_one_model_gets(rows, expected):
    first = trials("a", [0.3], right="1000001100", test_rows="same")
    summary = Summary(first + trials("b", [0.7], right="0111111100", test_rows=rows))
    assert summary.p_value("b", (), "accuracy") == pytest.approx(expected)


@pytest.mark.parametrize(("counts", "expected"), [([9, 9], "9"), ([8, 10], "9 ± 1")])
def test_a_count_of_parameters_has_a_spread_only_if_it_varies(counts, expected, tmp_path):
    places = [Place("a", "a", (), (), f"seed {seed}") for seed in range(2)]
    found = [Trial(p, figures={"parameters": n}) for p, n in zip(places, counts, strict=True)]
    assert f"| a | {expected} |" in write_results(Summary(found), ["parameters"], tmp_path)


def test_the_header_speaks_of_p_only_where_a_cell_has_one(tmp_path):
    summary = Summary(trials("a", [0.3], test_rows="some") + trials("b", [0.7], test_rows="other"))
    assert write_results(summary, ["accuracy"], tmp_path).startswith("| accuracy | test rows |")


def test_tuning_follows_the_validation_rows():
    lucky = trials("a", [0.9], (("dropout", "0"),), validation=0.5)
    sound = trials("a", [0.6], (("dropout", "0.5"),), validation=0.7)
    assert Summary(lucky + sound).cells["a", ()].mean("accuracy") == 0.6


def test_nothing_is_chosen_before_anything_has_run(tmp_path):
    waiting = trials("a", [0.0], (("dropout", "0"),), status="not run")
    assert "dropout" not in write_results(Summary(waiting), ["accuracy"], tmp_path)


def test_a_simple_sweep_is_one_line_over_its_values(tmp_path, monkeypatch):
    drawn = []
    monkeypatch.setattr(Axes, "errorbar", lambda _, x, y, *__, **___: drawn.append((x, list(y))))
    places = {n / 100: Place("epochs", f"epochs {n}", (), (), "seed 0") for n in (25, 50)}
    found = [Trial(place, figures={"accuracy": score}) for score, place in places.items()]
    plots.lines(Summary(found), ["accuracy"], tmp_path)
    assert drawn == [([25, 50], [25, 50])]


def test_names_stay_text_in_every_format(tmp_path):
    markdown = write_results(Summary(trials(r"=a|<b> 5% \x_y", [0.5])), ["accuracy"], tmp_path)
    assert r"| =a\|\<b> 5% \\x_y | 50.0 |" in markdown
    assert r"=a$|$$<$b$>$ 5\% \textbackslash{}x\_y & 50.0" in (tmp_path / "results.tex").read_text()
    assert "\n'=a|<b>" in (tmp_path / "runs.csv").read_text()
