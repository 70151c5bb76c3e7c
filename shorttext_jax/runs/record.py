"""`run.json`: what a run began with, so that only the same command resumes it.

`Record.open` brings a record of an earlier format up to date. No other code reads its format.
"""

import dataclasses
import functools
import hashlib
import importlib.util
import json
from pathlib import Path
from typing import Any, ClassVar, Self

from shorttext_jax.data.dataset import Dataset
from shorttext_jax.data.options import DataOptions
from shorttext_jax.runs import migration, run_files
from shorttext_jax.training.config import ModelConfig
from shorttext_jax.util.digest import digest
from shorttext_jax.util.errors import InputError
from shorttext_jax.util.files import write_text

_PACKAGES = ("shorttext_jax", "pacs_jax", "gcn_jax")
_BY_LABELS = ("labels", "partial labels", "splits", "taxonomy paths", "contexts", "label sources")
CLASS_MAP = "class map"  # The name of its fingerprint.
_BY_CLASS_MAP = (*_BY_LABELS, CLASS_MAP, "listed classes", "class names", "synonyms")
# The first format whose stages and checkpoints fit each of these models as it is today.
_RESUMABLE_FROM = {"pacs_plus": 4, "gr_gcn_plus": 4, "student": 3}


@dataclasses.dataclass(frozen=True)
class _UngroupedOptions(DataOptions):
    keeps_together: ClassVar = "nothing"


@dataclasses.dataclass(frozen=True)
class _OptionsOfFormat3(DataOptions):
    keeps_together: ClassVar = "equal texts"


@dataclasses.dataclass(frozen=True)
class Record:
    settings: dict[str, Any]
    data: dict[str, str]  # The data's `fingerprints`.
    source: str
    encoder: dict[str, str] | None = None  # Its revision and digest, if they were recorded.
    # These settings keep their recorded values, because their defaults have changed since.
    kept_settings: list[str] = dataclasses.field(default_factory=list)
    ungrouped: bool = False  # Whether its split parted equal texts, and took labels as spelt.
    parts_near_copies: bool = False  # Whether its split kept only equal texts together.
    resumable: bool = True
    keeps_rows: bool = True  # Whether a text model's run was to store its training rows.

    @classmethod
    def open(cls, folder: Path | None) -> Self | None:
        if not (folder and (stored := run_files.read_record(folder))):
            return None
        if (version := stored["format"]) > migration.FORMAT:
            raise InputError(f"{folder} is from a newer shorttext-jax. Upgrade to use it.")
        record = cls(**{k: v for k, v in stored.items() if k in cls.__dataclass_fields__})
        model = record.settings["model"]
        settings, kept = migration.settings_as_begun(model, version), record.kept_settings
        if model == "student" and version < 3:
            kept = ["embedding_size", "hidden_size"]
        has_begun = any((folder / name).exists() for name in ("stages", "checkpoints", "model"))
        return dataclasses.replace(
            record,
            settings=migration.later_settings(model) | settings | record.settings,
            kept_settings=[*kept, *settings],
            ungrouped=record.ungrouped or (version == 1 and has_begun),
            parts_near_copies=record.parts_near_copies or (version < 4 and has_begun),
            resumable=version >= _RESUMABLE_FROM.get(model, 0),
            keeps_rows=version > 3,
        )

    def write(self, folder: Path) -> None:
        stored = {"format": migration.FORMAT, **dataclasses.asdict(self)}
        del stored["resumable"], stored["keeps_rows"]
        write_text(folder / run_files.RECORD, json.dumps(stored, indent=2) + "\n")

    def begun_as(self, earlier: "Record") -> Self:
        """Returns the record with the settings and the rule of splitting that `earlier` keeps."""
        return dataclasses.replace(
            self,
            kept_settings=earlier.kept_settings,
            ungrouped=earlier.ungrouped,
            parts_near_copies=earlier.parts_near_copies,
        )

    def config_as_begun(self, config: ModelConfig) -> ModelConfig:
        """Returns the config with the `kept_settings`, where the user has given no other value."""
        if self.settings["model"] != config.name:
            return config
        kept = [n for n in self.kept_settings if getattr(config, n) == getattr(type(config), n)]
        return dataclasses.replace(config, **{name: self.settings[name] for name in kept})

    def options_as_begun(self, options: DataOptions) -> DataOptions:
        """Returns the options that give the run the classes and the split that it began with."""
        given = dataclasses.asdict(options)
        if self.ungrouped:
            return dataclasses.replace(_UngroupedOptions(**given), exact_labels=True)
        return _OptionsOfFormat3(**given) if self.parts_near_copies else options

    def differences(self, new: "Record") -> list[str]:
        """Returns, in words, how a `new` run differs. What was not recorded cannot differ."""
        found = self._other_settings(new)
        if other_data := self._other_data(new):
            found.append(f"the data's {', '.join(other_data)} differ")
        if not found and self.encoder not in (None, new.encoder):
            found.append(f"the files of the encoder {self.settings['encoder']!r} have changed")
        return found

    def differs_only_in_labels(self, new: "Record", *, or_classes: bool = False) -> bool:
        other_data = set(self._other_data(new))
        allowed = _BY_CLASS_MAP if or_classes else _BY_LABELS
        return set() < other_data <= set(allowed) and not self._other_settings(new)

    def differs_only_by_class_map(self, new: "Record") -> bool:
        other_data = set(self._other_data(new))
        return {CLASS_MAP} <= other_data <= set(_BY_CLASS_MAP) and not self._other_settings(new)

    def _other_settings(self, new: "Record") -> list[str]:
        found = [
            f"--{name} was {self.settings[name]!r} and is now {value!r}"
            for name, value in new.settings.items()
            if self.settings.get(name, value) != value
        ]
        return found if self.settings["model"] == new.settings["model"] else found[:1]

    def _other_data(self, new: "Record") -> list[str]:
        return [name for name in new.data | self.data if self.data.get(name) != new.data.get(name)]


def fingerprints(data: Dataset) -> dict[str, str]:
    links = data.links
    return {
        "texts": digest(data.texts),
        "labels": digest(data.labels, data.classes, data.unseen_classes, data.multi_label),
        "splits": digest(data.split),
        "weights": digest(data.weights),
        "ids": digest(data.ids),
        "contexts": digest(data.contexts),
        "taxonomy paths": digest(data.paths),
        **({"listed classes": digest(data.descriptions)} if data.descriptions else {}),
        **({"class names": digest(data.names, data.nodes)} if data.names or data.nodes else {}),
        **({"synonyms": digest(data.synonyms)} if data.synonyms else {}),
        **({"feature columns": digest(data.columns)} if data.columns else {}),
        **({"partial labels": digest(data.partial_labels)} if data.partial_labels else {}),
        **({} if data.sources is None else {"label sources": digest(data.sources)}),
        "edges": digest(links and links.edges),
        "interactions": digest(links and links.interactions, links and links.items),
    }


@functools.cache
def source_hash() -> str:
    found = hashlib.sha256()
    for spec in filter(None, map(importlib.util.find_spec, _PACKAGES)):
        for path in sorted(Path(str(spec.origin)).parent.rglob("*.py")):
            found.update(path.read_bytes())
    return found.hexdigest()
