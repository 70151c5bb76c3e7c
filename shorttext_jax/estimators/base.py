"""What the scikit-learn estimators share."""

import contextlib
import dataclasses
import inspect
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pyarrow as pa
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, TransformerTags
from sklearn.utils.validation import check_is_fitted

from shorttext_jax.data.dataset import LinkTables, Query
from shorttext_jax.data.links import links_beyond, read_links
from shorttext_jax.data.memory import as_texts, table_of_columns
from shorttext_jax.data.options import DataOptions
from shorttext_jax.data.rows import merge_rows
from shorttext_jax.estimators.arguments import as_query, row_weights, training_table
from shorttext_jax.estimators.labels import (
    are_of_kind,
    common_kind,
    kind_of_names,
    label_names,
    label_values,
    listed_kind,
)
from shorttext_jax.estimators.messages import naming_arguments
from shorttext_jax.inference.back_off import BackOff
from shorttext_jax.inference.classifier import Classifier
from shorttext_jax.inference.explanation import Explanation, explain
from shorttext_jax.runs.model_folder import load_model, put_together, save_model, taken_apart
from shorttext_jax.runs.run_folder import locked
from shorttext_jax.training.config import ModelConfig
from shorttext_jax.util.errors import InputError

if TYPE_CHECKING:
    from shorttext_jax.runs.origin import Origin
    from shorttext_jax.training.workspace import Workspace

Folder = str | os.PathLike[str]

_LINK_COLUMNS = "edge_columns", "interaction_columns"
_AS_BOOL = {"1": "True", "1.0": "True", "0": "False", "0.0": "False"}
_COLUMN_LISTS = "feature_columns", "text_columns"


class Estimator(ClassifierMixin, BaseEstimator):
    """A subclass names its config, whose fields become its keyword arguments."""

    _config_class: ClassVar[type[ModelConfig]]
    _model: Classifier
    class_weight: Any
    verbose: bool
    # How the data is read. A subclass has those in `_reading` for arguments.
    _reading: ClassVar[tuple[str, ...]] = ("multi_label", "exact_labels", *_COLUMN_LISTS)
    multi_label = exact_labels = False
    edge_columns = interaction_columns = ""
    feature_columns: str | Sequence[str] = ""
    text_columns: str | Sequence[str] = ""

    def __init_subclass__(cls, config: type[ModelConfig] | None = None, **more: Any) -> None:
        if config is not None:
            cls._config_class = config
            cls.__init__ = _initializer(config, cls._reading)  # type: ignore[method-assign]
        super().__init_subclass__(**more)

    def __init__(self, **settings: Any) -> None:
        raise NotImplementedError

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = True
        tags.input_tags.two_d_array = False
        tags.transformer_tags = TransformerTags(preserves_dtype=[])
        tags.classifier_tags.multi_label = True
        return tags

    @property
    def classes_(self) -> np.ndarray:
        """The labels, sorted, in the order of `predict_proba`'s columns."""
        values = self._class_values()
        return (
            np.union1d(values, np.arange(n))
            if (n := self._model.indicator_columns)
            else np.sort(values)
        )

    @naming_arguments()
    def save(self, folder: Folder) -> None:
        """Writes `folder/model`, which `load` and the launchers open."""
        check_is_fitted(self)
        with locked(Path(folder)):
            save_model(self._model, Path(folder))

    @classmethod
    def load(cls, folder: Folder) -> Self:
        """Opens a folder from `save` or from `launch.train`."""
        model = load_model(Path(folder), with_held_out=True)
        if not isinstance(model.config, cls._config_class):
            raise InputError(
                f"{folder} holds a {model.config.name} model, which {cls.__name__} cannot open. "
                "shorttext_jax.load opens any."
            )
        return cls.of(model)

    @classmethod
    def of(cls, model: Classifier) -> Self:
        reading = {name: getattr(model.options, name) for name in cls._reading}
        estimator = cls(**dataclasses.asdict(model.config), **reading)
        estimator._model = model
        return estimator

    def __getstate__(self) -> dict[str, Any]:
        """Pickles the saved format, which later releases open, rather than the classes' insides."""
        state = dict(super().__getstate__())
        state.pop("_workspace", None)
        return state | ({"_model": taken_apart(self._model)} if "_model" in state else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        fitted = {"_model": put_together(*state["_model"])} if "_model" in state else {}
        super().__setstate__(state | fitted)

    @naming_arguments()
    def _fit(
        self,
        X: Any,
        y: Any,
        *,
        sample_weight: Any,
        init_from: Folder | None,
        workdir: Folder | None,
        overwrite: bool,
        edges: Any = None,
        interactions: Any = None,
        classes: Any = None,
        class_columns: Any = "",
        synonyms: Any = None,
        class_map: Any = None,
        corrections: Any = None,
        origin: "Origin | None" = None,
        **columns: Any,
    ) -> Self:
        # These import JAX, which predicting does not need.
        from shorttext_jax.runs.building import InMemory, build_run
        from shorttext_jax.runs.origin import Origin

        folder = None if workdir is None else Path(workdir)
        origin = origin if init_from is None else Origin.open(Path(init_from), folder)
        options, taught = self._options(), origin is not None and origin.labels_rows
        listed = classes is not None or synonyms is not None
        if X is None and (listed or (origin and class_map is not None)):
            X, y = [], [] if y is None else y
        query = as_query(X, options, columns.pop("ids", None))
        links = self._read_links(edges, interactions, origin.model.options if origin else None)
        labels = label_names([None] * len(query.texts) if (listed or taught) and y is None else y)
        settings = {f.name: getattr(self, f.name) for f in dataclasses.fields(self._config_class)}
        by_class = settings.pop("class_weight") if isinstance(self.class_weight, Mapping) else None
        table = training_table(query, labels.names, sample_weight, by_class, **columns)
        inputs = InMemory(
            table,
            links,
            classes,
            corrections,
            labels.multi_label,
            class_columns,
            synonyms,
            class_map,
        )
        config = self._config_class(**settings)
        run = build_run(config, inputs, options, origin=origin, folder=folder, overwrite=overwrite)

        data, kind, width = run.data, labels.kind, labels.indicator_columns
        if listed and kind != "indicator":
            source = synonyms if classes is None else classes
            kind = listed_kind(source, kind if any(labels.names) else None, data.classes)
        elif run.corrections is not None and kind != "indicator":
            kind = kind_of_names(kind, data.classes + data.unseen_classes)
        if origin:
            kind = kind if any(labels.names) or listed else origin.model.label_type
            kind = common_kind(kind, origin.model.label_type, data.classes)
            width = max(width, origin.model.indicator_columns)
        if run.aliases and not are_of_kind(kind, data.classes):  # as after a map from 3 to "other"
            kind = "str"
        width *= kind == "indicator"
        later = links and links_beyond(links, data.ids or [])
        run = dataclasses.replace(run, label_type=kind, indicator_columns=width, later_links=later)
        workspace = self._next_workspace(folder)
        self._model, self.metrics_ = run.execute(workspace, overwrite)
        self._workspace = workspace
        return self

    def _options(self) -> DataOptions:
        given = {name: getattr(self, name) for name in self._reading}
        for name in _COLUMN_LISTS:
            if not isinstance(given[name], str):
                given[name] = ",".join(given[name] or ())
        return DataOptions(**given)

    def _next_workspace(self, folder: Path | None = None) -> "Workspace":
        """Returns a workspace that has the vectors of the last fit, so that a refit is quick."""
        from shorttext_jax.training.workspace import Workspace

        return (getattr(self, "_workspace", None) or Workspace()).successor(folder, self.verbose)

    def _read_links(
        self, edges: Any, interactions: Any, earlier: DataOptions | None = None
    ) -> LinkTables | None:
        """Reads links under this estimator's column names, an earlier run's, or the usual ones."""
        given = {name: getattr(self, name) for name in _LINK_COLUMNS}
        options = DataOptions(**{k: v or getattr(earlier, k, "") for k, v in given.items()})
        try:
            return read_links(edges, interactions, options)
        except InputError:
            with contextlib.suppress(InputError):
                return read_links(edges, interactions, DataOptions())
            raise

    @naming_arguments()
    def _as_query(self, X: Any, ids: Any = None, links: LinkTables | None = None) -> Query:
        check_is_fitted(self)
        return as_query(X, self._model.options, ids, links)

    def _class_values(self) -> np.ndarray:
        check_is_fitted(self)
        return label_values(self._model.classes, self._model.label_type)

    @naming_arguments()
    def _predict_proba(self, query: Query) -> np.ndarray:
        places = np.searchsorted(self.classes_, self._class_values())
        found = np.zeros((len(query.texts), len(self.classes_)))
        found[:, places] = self._model.probabilities(query)
        return found

    @naming_arguments()
    def _predict(
        self, query: Query, threshold: float | None, target_precision: float | None, back_off: bool
    ) -> Any:
        values, model = self._class_values(), self._model
        if back_off:
            answers = BackOff.of(model, threshold, target_precision).answers(query)
            return np.array(answers.labels(), object)
        least = model.least_probability(threshold, target_precision)
        ranking = model.rank(query)
        chosen = model.chosen(ranking, least)
        if model.label_type == "indicator":
            indicator = np.zeros((len(chosen), len(self.classes_)), int)
            places = np.searchsorted(self.classes_, values)[ranking.classes]
            np.put_along_axis(indicator, places, chosen, axis=1)
            return indicator
        if model.multi_label:
            rows = zip(ranking.classes, chosen, strict=True)
            return [values[classes[given]].tolist() for classes, given in rows]
        best = values[ranking.classes[:, 0]]
        return best if least is None else np.where(chosen[:, 0], best.astype(object), None)

    @naming_arguments()
    def _score(self, query: Query, y: Any, sample_weight: Any) -> float:
        check_is_fitted(self)
        model, (names, _, kind, width) = self._model, label_names(y)
        if len(names) != len(query.texts):
            raise InputError(f"There are {len(query.texts):,} texts but {len(names):,} labels.")
        if kind == "indicator" != model.label_type:
            columns = [str(name) for name in getattr(y, "columns", ())]
            columns = (
                columns if set(columns) & set(model.classes) else list(map(str, self.classes_))
            )
            if width != len(columns):
                raise InputError(f"y has {width} columns, and the model {len(columns)} classes.")
            names = [row and [columns[int(place)] for place in row] for row in names]
        elif "bool" in (kinds := {kind, model.label_type}) and kinds & {"int", "float"}:
            alike = _AS_BOOL if kind != "bool" else {"True": "1", "False": "0"}
            names = [row and [alike.get(name, name) for name in row] for row in names]
        is_exact = model.options.exact_labels and kind == "str"
        options = DataOptions(exact_labels=is_exact, aliases=model.aliases)
        rows = merge_rows(table_of_columns(query.texts, names), options, [], model.classes)
        labels = rows.label_lists(model.multi_label)
        weights = row_weights(sample_weight, len(labels)) * [row is not None for row in labels]
        if not weights.any():
            raise InputError("No row has a label to score against.")
        ranking = model.rank(query)
        right = [
            set(true or ()) == {model.classes[label] for label in classes[given]}
            for true, classes, given in zip(
                labels, ranking.classes, model.chosen(ranking), strict=True
            )
        ]
        return float(np.average(right, weights=weights))

    def _transform(self, query: Query) -> np.ndarray:
        check_is_fitted(self)
        # With no texts, a stand-in finds the width.
        return self._model.scorer.embeddings(query if query.texts else Query([""]))[
            : len(query.texts)
        ]

    @naming_arguments()
    def _review(self, query: Query, y: Any, rows: int, reason: str | None) -> pa.Table:
        from shorttext_jax.runs.review import Review  # which imports JAX

        review, read = Review(self._model, rows, reason or ""), self._model.options
        options = DataOptions(exact_labels=read.exact_labels, feature_columns=read.feature_columns)
        names = label_names([None] * len(query.texts) if y is None else y).names
        table = table_of_columns(query.texts, names, ids=query.ids, features=query.columns)
        found, places, _ = review.of(table, options, query.links, self._next_workspace())
        return found.add_column(0, "row", pa.array(places))

    def _explain(
        self, text: str, columns: Any, name: Any = None, links: LinkTables | None = None
    ) -> Explanation:
        values = self._class_values().tolist()
        if not isinstance(text, str):
            raise InputError(f"explain takes one string, not a {type(text).__name__}.")
        cells = {
            key: as_texts([cell], str(key))
            for key, cell in ({} if columns is None else columns).items()
        }
        if columns is None and (names := self._model.options.listed("feature_columns")):
            raise InputError(f"Pass this row's cells, as in columns={dict.fromkeys(names, '')}.")
        row = pa.table(cells | {"text": as_texts([text], "text")})
        query = self._as_query(row, [""] if name is None else [name], links)
        found = explain(self._model, query)
        return dataclasses.replace(found, label=values[self._model.classes.index(str(found.label))])


def _initializer(config: type[ModelConfig], reading: tuple[str, ...]) -> Any:
    """Returns an `__init__` with a real signature, in which scikit-learn finds the parameters."""
    defaults: dict[str, Any] = {field.name: field.default for field in dataclasses.fields(config)}
    defaults |= {name: getattr(DataOptions, name) for name in reading} | {"verbose": False}

    def __init__(self: Estimator, **settings: Any) -> None:
        if unknown := settings.keys() - defaults:
            raise TypeError(f"{type(self).__name__} has no argument {min(unknown)!r}.")
        for name, value in (defaults | settings).items():
            setattr(self, name, value)

    keyword = inspect.Parameter.KEYWORD_ONLY
    __init__.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [
            inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD),
            *(inspect.Parameter(name, keyword, default=value) for name, value in defaults.items()),
        ]
    )
    return __init__
