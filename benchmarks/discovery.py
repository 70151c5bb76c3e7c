"""How well `discover` finds classes, and `evaluate` notices new ones and a shift in the shares."""

import functools
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

import shorttext_jax
from benchmarks.datasets import edges_file, few_rows, part_rows, rows_file
from benchmarks.draws import embedding_once
from benchmarks.harness import Bench, Result, command, cost, percent, print_table, python
from shorttext_jax.encoders.choice import ENGLISH, LARGE_ENGLISH
from shorttext_jax.encoders.encoder import fetch_encoder

_INTENTS = "banking77", "clinc150"
_WITHHELD, _MONTH_ROWS, _NEW_ROWS = 8, 1000, 100
_DRAWS, _GROUP_DRAWS, _SHIFT_CONCENTRATION = 10, 5, 0.5
_TOPIC_SIZES = 5, 10, 15


def matched_accuracy(truth: Any, groups: Any) -> float:
    """Returns the accuracy after the best one-to-one matching. A row in no group is wrong."""
    counts = pd.crosstab(np.asarray(groups, object), np.asarray(truth)).to_numpy()
    return counts[linear_sum_assignment(-counts)].sum() / len(truth)


def discover_run(rows: pd.DataFrame, folder: Path, *flags: str) -> Result:
    """Runs the command on the rows without their labels."""
    rows.drop(columns=["label", "split"]).to_parquet(data := folder / "input.parquet")
    files = f"--data={data}", f"--output={folder}", "--overwrite"
    found = python(folder, "-m", "launch.discover", *files, *flags)
    groups = pd.read_parquet(folder / "rows.parquet").label
    accuracy = matched_accuracy(rows.label, groups)
    return found | {"accuracy": accuracy, "groups": groups.nunique(), "none": groups.isna().mean()}


def bertopic_run(bench: Bench, name: str, folder: Path) -> Result:
    """Runs BERTopic on our encoder's vectors, and keeps its best settings on these very rows."""
    rows = part_rows(bench, name, "test")
    rows[["text"]].to_csv(folder / "texts.csv", index=False)
    np.save(folder / "vectors.npy", fetch_encoder(LARGE_ENGLISH).embed(list(rows.text)))
    script, sizes = Path(__file__).with_name("bertopic_peer.py"), map(str, _TOPIC_SIZES)
    command(
        folder / "log.txt",
        str(bench.peers or sys.executable),
        "-P",
        str(script),
        str(folder),
        *sizes,
    )
    tried = pd.read_csv(folder / "topics.csv").replace(-1, np.nan)
    best = max(tried, key=lambda setting: matched_accuracy(rows.label, tried[setting]))
    found = {"groups": tried[best].nunique(), "none": tried[best].isna().mean(), "setting": best}
    return found | {"accuracy": matched_accuracy(rows.label, tried[best])}


def side_run(bench: Bench, name: str, _: Path) -> Result:
    """Returns the accuracy with the texts alone, and with each kind of side information."""
    rows = (
        part_rows(bench, name, "test", 3000)
        if name == "huffpost"
        else pd.read_parquet(rows_file(bench, name))
    )
    context = {"context": rows.context.fillna("")}
    sides: dict[str, dict[str, Any]] = {"texts": {}, "context": context}
    if name == "cora":
        graph = {"edges": edges_file(bench, name)}
        sides |= {"graph": graph, "both": context | graph}
    group = functools.partial(
        shorttext_jax.discover, rows[["id", "text"]], groups=rows.label.nunique(), encoder=ENGLISH
    )
    return {key: matched_accuracy(rows.label, group(**side).labels) for key, side in sides.items()}


def withheld_run(bench: Bench, seed: int, labels: str, folder: Path) -> Result:
    """Trains without eight classes, and then looks for them among the test rows."""
    rng, test = np.random.default_rng(seed), part_rows(bench, "banking77", "test")
    withheld = rng.choice(sorted(set(test.label)), _WITHHELD, replace=False)
    rows = (
        few_rows(bench, "banking77", "five")
        if labels == "five"
        else part_rows(bench, "banking77", "train", 1500)
    )
    rows, is_new = rows[~rows.label.isin(withheld)], test.label.isin(withheld)
    model = shorttext_jax.create("pacs_plus").fit(
        rows.text, rows.label, workdir=folder, overwrite=True
    )

    def month(new_rows: int, **more: Any) -> pd.DataFrame:
        old = test[~is_new].sample(_MONTH_ROWS - new_rows, random_state=rng, **more)
        return pd.concat([old, test[is_new].sample(new_rows, random_state=rng)])

    months = [shorttext_jax.drift(month(count).text, folder) for count in (_NEW_ROWS, 0, 0)]
    found: Result = {key: [each[key] for each in months] for key in ("drift", "unfamiliar_share")}

    classes = pd.Index(model.classes_)
    wanted = pd.Series(rng.dirichlet(np.full(len(classes), _SHIFT_CONCENTRATION)), classes)
    shifted = month(0, weights=test.label[~is_new].map(wanted), replace=True)
    truth, report = (
        shifted.label.value_counts(normalize=True),
        shorttext_jax.drift(shifted.text, folder),
    )
    counted = pd.Series(model.predict(shifted.text)).value_counts(normalize=True)
    for key, shares in (("corrected", pd.Series(report["class_shares"])), ("counted", counted)):
        found[key] = shares.sub(truth, fill_value=0).abs().sum() / 2
    found["drift"].append(report["drift"])

    if seed < _GROUP_DRAWS and labels == "five":
        groups = pd.Series(shorttext_jax.discover(test.text, workdir=folder).labels, test.index)
        shares = pd.crosstab(groups, test.label, normalize="index")
        found["classes"] = int((shares > 0.5).any().reindex(withheld, fill_value=False).sum())
        found["new_share"] = is_new[groups.notna()].mean()
    return found


def grouping_table(bench: Bench) -> None:
    lines = []
    for name in _INTENTS:
        rows = part_rows(bench, name, "test")
        runs = {
            "given": lambda f, rows=rows: discover_run(rows, f, f"--groups={rows.label.nunique()}"),
            "chosen": functools.partial(discover_run, rows),
            "bertopic": functools.partial(bertopic_run, bench, name),
        }
        for kind, run in runs.items():
            if found := bench.cell(f"groups/{name}/{kind}", run):  # type: ignore[arg-type]
                figures = percent(found["accuracy"]), str(found["groups"]), percent(found["none"])
                lines.append([name, kind, *figures, *cost(found)])
    print_table(["data", "run", "accuracy", "groups", "in none", "minutes", "GB", "cores"], lines)


def scale_table(bench: Bench) -> None:
    lines, rows = [], pd.read_parquet(rows_file(bench, "huffpost")).drop(columns="context")
    for encoder in ("auto", "none"):
        for count in (20_000, 200_000):
            sample, flag = rows.sample(count, random_state=0), f"--encoder={encoder}"
            run = functools.partial(lambda s, e, folder: discover_run(s, folder, e), sample, flag)
            lines.append(
                [encoder, f"{count:,}", *cost(bench.cell(f"scale/{encoder}/{count}", run))]
            )
    print_table(["encoder", "rows", "minutes", "GB", "cores"], lines)


def withheld_table(bench: Bench, labels: str) -> None:
    cells = (
        bench.cell(
            f"withheld/{labels}/{seed}", functools.partial(withheld_run, bench, seed, labels)
        )
        for seed in range(_DRAWS)
    )
    if len(found := pd.DataFrame(filter(None, cells))):
        alarms, shares = (np.array(found[key].tolist()) for key in ("drift", "unfamiliar_share"))
        line = {
            "labels": labels,
            "drift, 10% new": f"{alarms[:, 0].sum()} of {len(found)}",
            "none new": f"{alarms[:, 1:3].sum()} of {2 * len(found)}",
            "only shifted": f"{alarms[:, 3].sum()} of {len(found)}",
            "unfamiliar, 10% new": percent(shares[:, 0].mean()),
            "unfamiliar, none new": percent(shares[:, 1:].mean()),
            "shares' error": percent(found.corrected.mean()),
            "by counting": percent(found.counted.mean()),
        }
        if "classes" in found:
            line["classes found"] = f"{found.classes.mean():.1f}"
            line["grouped rows that are new"] = percent(found.new_share.mean())
        print_table(list(line), [list(line.values())])


def main() -> None:
    bench = Bench.from_command_line("discovery", __doc__)
    grouping_table(bench)
    scale_table(bench)
    with embedding_once():
        for labels in ("five", "1500"):
            withheld_table(bench, labels)
        for name in ("huffpost", "cora"):
            if found := bench.cell(f"side/{name}", functools.partial(side_run, bench, name)):
                print_table(["data", *found], [[name, *map(percent, found.values())]])


if __name__ == "__main__":
    main()
