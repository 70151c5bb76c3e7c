"""Bringing what earlier formats stored up to date, as it is opened.

Each step rewrites one format as the next. `record.py` does the same for `run.json`.
"""

import contextlib
import re
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from shorttext_jax.data.dataset import Query, Split
from shorttext_jax.data.repeats import id_keys, text_keys
from shorttext_jax.inference.held_out import HeldOut
from shorttext_jax.util.storage import Parts, from_parts, group, to_parts, ungroup
from shorttext_jax.util.vectors import unit_length

FORMAT = 4

# The settings that format 1 lacked, with the values that say what it did.
_OPTIONS = {"columns": "", "separator": "", "label_columns": "", "feature_columns": ""}
_FLAGS = {"multi_label": False, "exact_labels": False, "learn_from_test": True}
_PLUS = {"fine_tune_layers": 0, "fine_tune_epochs": 3, "fine_tune_rate": 1e-4, "encoder_prompt": ""}
_SETTINGS: dict[str, dict[str, Any]] = {
    "pacs": {"unlabelled_context": False},
    "pacs_plus": _PLUS | {"label_sharing": False},
    "gr_gcn_plus": _PLUS
    | {"context_rows": 0.0, "context_weight": 0.2, "batch_size": 128, "max_length": 100},
}
_STACKS = "pacs_plus", "gr_gcn_plus"
# The settings that formats 1 and 2 lacked.
_FULL_BATCH: dict[str, Any] = {"batch_size": 2**31, "whiten": "no"}
_LATER = {"gr_gcn": _FULL_BATCH, "gr_gcn_inp": _FULL_BATCH}
_LATER |= {name: {"encoder_bits": 32} for name in _STACKS}
# The options and the setting that formats 1 to 3 lacked.
_JOINED, _EVERY_EXPERT = {"text_columns": "", "path_columns": ""}, {"without_experts": ""}

# Each array's name then and now, as the patterns' starts. The first that fits holds.
_STACK = {
    "(ngrams|word_vectors|encoder)/": r"features/\1/",
    "(experts/)?svm/bias$": "experts/ngrams/svm/bias",
}
_GCN = {"fasttext/": "vectors/", "network/": "params/"}
_NAMES: dict[str, dict[str, str]] = {
    "pacs": {
        "words$": "embedding/vocabulary/words",
        "pretrained/": "embedding/pretrained/",
        "context_words$": "context_vocabulary/words",
        "network/": "params/",
    },
    "gr_gcn": _GCN,
    "gr_gcn_inp": _GCN,
    "student": {"features/(words|affixes)$": r"features/\1/words"},
    "pacs_plus": _STACK
    | {
        "svm/": "experts/ngrams/svm/weights/",
        "class_sizes$": "experts/sizes/sizes",
        "networks/words/": "experts/word_network/params/",
        "networks/encoder/": "experts/encoder_network/params/",
        "blend$": "blend/weights",
        "has_decoder$": "has_context",
    },
    "gr_gcn_plus": _STACK
    | {
        "experts/svm/": "experts/ngrams/svm/weights/",
        "labels/parents/": "experts/ngrams/parents/",
        "experts/class_sizes$": "experts/sizes/sizes",
        r"labels/(\w+)/spaces/0$": r"experts/names/\1/word_means",
        r"labels/(\w+)/spaces/1$": r"experts/names/\1/vectors",
        "labels/": "experts/names/",
        "experts/spaces/0/": "experts/word_ridge/",
        "experts/spaces/1/": "experts/encoder_ridge/",
        "voters/": "experts/votes/",
        "scaling/": "ranker/",
        "ranker/": "ranker/params/",
    },
}
_VOTES = (
    "share log_count two_hops by_likeness likeness compatible their_words homophily log_voters"
    " log_degree"
)


def later_options() -> dict[str, Any]:
    """Returns the data options that some format lacked, with the values that say what it did."""
    return _OPTIONS | _FLAGS | _JOINED


def later_settings(model: str) -> dict[str, Any]:
    """Returns the settings that format 3 lacked, with the values that say what it did."""
    return _JOINED | (_EVERY_EXPERT if model in _STACKS else {})


def settings_as_begun(model: str, version: int) -> dict[str, Any]:
    """Returns the settings that a run's checkpoints depend on, and that its record lacks."""
    if model == "pacs" and version == 1:
        return _SETTINGS["pacs"]
    return _FULL_BATCH if version < 3 and _LATER.get(model) == _FULL_BATCH else {}


def upgraded_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    model, version, config = manifest["model"], manifest["format"], manifest["config"]
    if version == FORMAT:
        return manifest
    config = (_EVERY_EXPERT if model in _STACKS else {}) | config
    config = (_LATER.get(model, {}) if version < 3 else {}) | config
    config = (_SETTINGS.get(model, {}) if version < 2 else {}) | config
    options = (later_options() if version < 2 else _JOINED) | manifest["options"]
    return {"indicator_columns": 0} | manifest | {"config": config, "options": options}


def upgraded_parts(manifest: dict[str, Any], parts: Parts) -> Parts:
    if manifest["format"] < 2:
        parts = _from_format_1(manifest, parts)
    if manifest["format"] < 4 and manifest["model"] in _STACKS:
        parts = _stack_from_format_3(parts)
    return parts


def held_out_parts(manifest: dict[str, Any], parts: Parts, run: Path | None) -> Parts:
    """Returns the `HeldOut` of an earlier format, from the model and its run's predictions."""
    if manifest["format"] > 3:
        return {}
    rows, judged = run and _predicted_rows(run / "predictions.parquet"), {}
    # Those formats kept, inside the model, the arrays in which the judged model differed.
    if state := ungroup("earlier_state", parts):
        before = {name: state.get(name, parts.get(name)) for name in state["names"]}
        trained: Any = before.pop("trained")
        judged = {"judged_trained": trained} | group("judged_parts", _stack_from_format_3(before))
        late = np.setdiff1d(parts["trained"], trained)
        rows = rows or HeldOut(late, np.full(len(late), Split.VALIDATION), [])
    return group("held_out", to_parts(rows) | judged) if rows else {}


def _predicted_rows(path: Path) -> HeldOut | None:
    import pyarrow.parquet as pq

    with contextlib.suppress(OSError, ValueError, KeyError), path.open("rb") as file:
        table = pq.read_table(file)
        ids = table["id"].to_pylist() if "id" in table.column_names else None
        split = np.array([Split[name.upper()] for name in table["split"].to_pylist()], np.int8)
        return HeldOut.of(Query(table["text"].to_pylist(), ids), split)
    return None


def _stack_from_format_3(old: Parts) -> Parts:
    """A kernel held its rows' vectors and labels, and now holds what it derived from them."""
    parts = old | {"class_count": np.array(len(old["experts/sizes/sizes"]))}
    for name in ("experts/kernel", "experts/taught/kernel"):
        if kernel := ungroup(name, old):
            centre = kernel["vectors"].mean(axis=0)
            anchors = unit_length((kernel["vectors"] - centre) @ kernel["whitening"])
            labels = from_parts(sparse.csr_array, ungroup("labels", kernel))
            derived = {
                "centre": centre,
                "anchors": anchors,
                "means": unit_length(labels.T @ anchors),
            }
            parts |= group(name, derived)
    return parts


def _from_format_1(manifest: dict[str, Any], old: Parts) -> Parts:
    names = _NAMES.get(manifest["model"], {"network/": "params/"})
    parts = {_renamed(name, names): value for name, value in old.items()}
    # Each row's labels were listed likeliest first, so a rise is the start of another row.
    confidences = parts["calibration/confidences"]
    first = (np.diff(confidences, prepend=-1) > 0) | (manifest["threshold"] is None)
    places = np.arange(len(first))
    added: Parts = {
        "calibration/ranks": places - np.maximum.accumulate(places * first),
        "calibration/bend": np.zeros(()),
        "class_count": np.array(len(manifest["classes"])),
    }
    if "graph/ids" in parts:
        added["graph/trained"] = np.diff(parts["graph/labels/indptr"]) > 0
        added |= {"paths": parts["graph/paths"]} if parts["graph/paths"] else {}
        keys = text_keys(parts["graph/texts"]), id_keys(parts["graph/ids"])
        added["trained"] = np.unique([each[added["graph/trained"]] for each in keys])
    if manifest["model"] in _STACKS:
        added |= _stack_parts(parts)
    return added | parts


def _renamed(name: str, names: dict[str, str]) -> str:
    found = (re.sub(f"^{old}", new, name) for old, new in names.items() if re.match(old, name))
    return next(found, name)


def _stack_parts(parts: Parts) -> Parts:
    """Returns the experts that a stack of format 1 had, and the order of their signals."""
    experts = list(dict.fromkeys(n.split("/")[1] for n in parts if n.startswith("experts/")))
    added: Parts = {"expert_names": experts}
    if "votes" not in experts:
        networks = [
            f"{name}/logit" for name in ("word_network", "encoder_network") if name in experts
        ]
        return added | {"blend/kinds": ["ngrams/margin", "sizes/log_share", *networks]}
    ridges = [name for name in ("word_ridge", "encoder_ridge") if name in experts]
    kinds = ["ngrams/margin", "ngrams/behind", "ngrams/belief", "sizes/log_count"]
    kinds += [f"{name}/{kind}" for name in ridges for kind in ("ridge", "cosine", "behind")]
    if named := "names" in experts:
        readings = ("ngrams", "words", "vectors")[: 1 + len(ridges)]
        kinds += [f"names/{text}_{kind}" for text in ("name", "path") for kind in readings]
    kinds += ["ngrams/siblings"] * named + [f"votes/{kind}" for kind in _VOTES.split()]
    return added | {
        "blend/kinds": ["ngrams/margin", f"{ridges[-1]}/ridge", "votes/trusted"],
        "blend/weights": np.array([5, 2.5, 1], np.float32),
        "ranker/kinds": kinds + ["votes/siblings"] * named,
        "experts/votes/trust": np.zeros_like(parts["experts/sizes/sizes"]),
        "has_context": np.array(False),
    }
