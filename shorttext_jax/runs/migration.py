"""Opening what formats 1 and 2 stored. Only `student.affix_student` knows of them too."""

import dataclasses
import json
import re
from pathlib import Path
from typing import Any, ClassVar, cast

import numpy as np

from shorttext_jax.data.dataset import Dataset, Split
from shorttext_jax.data.options import DataOptions
from shorttext_jax.data.repeats import Keys, id_keys, text_keys
from shorttext_jax.runs import run_files
from shorttext_jax.training.config import ModelConfig
from shorttext_jax.util.digest import digest
from shorttext_jax.util.errors import InputError
from shorttext_jax.util.storage import Parts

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
_REDESIGNED_IN = {"pacs_plus": 2, "gr_gcn_plus": 2, "student": 3}  # formats
# The settings that formats 1 and 2 lacked.
_FULL_BATCH: dict[str, Any] = {"batch_size": 2**31, "whiten": "no"}
_LATER = {"gr_gcn": _FULL_BATCH, "gr_gcn_inp": _FULL_BATCH}
_LATER |= {name: {"encoder_bits": 32} for name in ("pacs_plus", "gr_gcn_plus")}
_JOINED = {"text_columns": "", "path_columns": ""}  # the options that formats 1 to 3 lacked
_WIDTHS = "embedding_size", "hidden_size"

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


@dataclasses.dataclass(frozen=True)
class _Format1Options(DataOptions):
    groups_texts: ClassVar[bool] = False


def upgraded_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    manifest = manifest | {"options": _JOINED | manifest["options"]}
    if manifest["format"] < 3:
        manifest = manifest | {"config": _LATER.get(manifest["model"], {}) | manifest["config"]}
    if manifest["format"] > 1:
        return manifest
    return manifest | {
        "config": _SETTINGS.get(manifest["model"], {}) | manifest["config"],
        "options": _OPTIONS | _FLAGS | manifest["options"],
        "indicator_columns": 0,
    }


def upgraded_parts(manifest: dict[str, Any], old: Parts) -> Parts:
    if manifest["format"] > 1:
        return old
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
        added["trained"] = np.unique([own[added["graph/trained"]] for own in keys])
    if manifest["model"].endswith("_plus"):
        added |= _stack_parts(parts)
    return added | parts


def _renamed(name: str, names: dict[str, str]) -> str:
    found = (re.sub(f"^{old}", new, name) for old, new in names.items() if re.match(old, name))
    return next(found, name)


def _stack_parts(parts: Parts) -> Parts:
    """Which experts a `_plus` model had, and the order in which it read their evidence."""
    experts = list(dict.fromkeys(n.split("/")[1] for n in parts if n.startswith("experts/")))
    added = {"expert_names": experts, "experts/ngrams/hashes": parts["features/ngrams/hashes"]}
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


def upgraded_record(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """A run's record. What it does not say cannot differ from the `new` one's."""
    old = old | {"settings": _JOINED | old["settings"]}
    if old["format"] > 2:
        return old
    return new | old | {"settings": new["settings"] | old["settings"]}


def as_begun(config: ModelConfig, record: dict[str, Any] | None) -> ModelConfig:
    """A run's checkpoints fit only the batches, features and context words that it began with."""
    if record and record["format"] < 3 and record["settings"]["model"] == config.name in _LATER:
        return dataclasses.replace(config, **_LATER[config.name])
    if (
        record
        and _is_redesigned(record)
        and record["settings"]["model"] == config.name == "student"
    ):
        # Its widths were numbers, where they are now 0 by default.
        widths: Any = {n: record["settings"][n] for n in _WIDTHS if not getattr(config, n)}
        return dataclasses.replace(config, **widths)
    if record and record["format"] == 1 and record["settings"]["model"] == config.name == "pacs":
        return dataclasses.replace(config, **_SETTINGS["pacs"])
    return config


def starts_again(folder: Path) -> bool:
    """An unfinished run's stages do not fit a model that has been redesigned since."""
    return _is_redesigned(run_files.read_record(folder)) and not (folder / "metrics.json").exists()


def stays_as_it_is(folder: Path, config: ModelConfig) -> bool:
    """Whether this is a finished run of such a model, which the same command leaves alone."""
    if not _is_redesigned(run_files.read_record(folder)):
        return False
    manifest = json.loads((folder / "model" / run_files.MANIFEST).read_bytes())
    if manifest["config"]["epochs"] != config.epochs:
        raise InputError(
            f"{folder} is from an earlier release, whose {config.name} cannot train for more "
            f"epochs. {config.instead_of_continuing or 'Start from it with --init_from.'} Or "
            "replace it with --overwrite."
        )
    return True


def _is_redesigned(record: dict[str, Any] | None) -> bool:
    return bool(record and record["format"] < _REDESIGNED_IN.get(record["settings"]["model"], 0))


def reading_options(options: DataOptions, folder: Path | None) -> DataOptions:
    """Those that give the run in `folder` the classes and the split that it began with."""
    record = run_files.read_record(folder) if folder else None
    if not (folder and record and record["format"] == 1):
        return options
    if not any((folder / name).exists() for name in ("stages", "checkpoints", "model")):
        return options
    return dataclasses.replace(_Format1Options(**dataclasses.asdict(options)), exact_labels=True)


def keyed_settings(config: ModelConfig, data: Dataset) -> dict[str, Any]:
    """Those that name a run in a study's store. A later one counts only where it has an effect."""
    settings = dataclasses.asdict(config)
    if not (
        settings.get("unlabelled_context") and data.contexts and Split.UNLABELLED in data.split
    ):
        settings.pop("unlabelled_context", None)
    rows, own = len(data.rows(Split.TRAIN)), cast(Any, config)
    if "whiten" in settings and not (own.mini_batch(rows) or own.whitens(rows)):
        del settings["batch_size"], settings["whiten"]
    if "encoder_bits" in settings and not own.wants_8_bits(data.labelled_count):
        del settings["encoder_bits"]
    return settings


def keyed_options(options: DataOptions) -> dict[str, Any]:
    """Those that name a run in a study's store. The later ones show in the data's fingerprints."""
    later = _OPTIONS | _FLAGS | _JOINED
    return {name: value for name, value in dataclasses.asdict(options).items() if name not in later}


def trained_keys(folder: Path, options: DataOptions) -> Keys | None:
    """A text model had no record of its rows. Its run's file has them, if that has not changed."""
    from shorttext_jax.data.load import load_dataset

    run = run_files.run_of(folder)
    record, source = run_files.read_record(run), run_files.recorded_flags(run).get("data")
    if not (record and source):
        return None
    try:
        data, _ = load_dataset(source, reading_options(options, run))
    except InputError:
        return None
    same = (digest(data.texts), digest(data.split))
    if same != (record["data"]["texts"], record["data"]["splits"]):
        return None
    return np.unique(data.text_keys(Split.TRAIN))
