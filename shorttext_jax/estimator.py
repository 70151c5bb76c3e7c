"""What the scikit-learn estimators share."""

import dataclasses
import inspect
import os
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from shorttext_jax.classifier import Classifier
from shorttext_jax.config import ModelConfig
from shorttext_jax.data.dataset import LinkTables, Query
from shorttext_jax.data.memory import as_texts, dataset_from_columns
from shorttext_jax.errors import InputError, warn
from shorttext_jax.explanation import Explanation, explain
from shorttext_jax.model_folder import load_model, put_together, save_model, taken_apart
from shorttext_jax.models import MODELS
from shorttext_jax.origin import Origin
from shorttext_jax.python_labels import label_names, label_values
from shorttext_jax.training.run_folder import locked

Folder = str | os.PathLike[str]


class Estimator(ClassifierMixin, BaseEstimator):
    """A subclass names its config, whose fields become its keyword arguments."""

    _config_class: ClassVar[type[ModelConfig]]
    _model: Classifier
    verbose: bool

    def __init_subclass__(cls, config: type[ModelConfig] | None = None, **more: Any) -> None:
        if config is not None:
            cls._config_class = config
            cls.__init__ = _initializer(config)  # type: ignore[method-assign]
        super().__init_subclass__(**more)

    def __init__(self, **settings: Any) -> None:
        raise NotImplementedError

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = True
        tags.classifier_tags.multi_label = True
        return tags

    @property
    def classes_(self) -> np.ndarray:
        """The labels, sorted, in the order of `predict_proba`'s columns."""
        return np.sort(self._class_values())

    def save(self, folder: Folder) -> None:
        """Writes `folder/model`, which `load` and the launchers open."""
        check_is_fitted(self)
        with locked(Path(folder)):
            save_model(self._model, Path(folder))

    @classmethod
    def load(cls, folder: Folder) -> Self:
        """Opens a folder from `save` or from `launch.train`."""
        model = load_model(Path(folder))
        if not isinstance(model.config, cls._config_class):
            raise InputError(
                f"{folder} holds a {model.config.name} model, which {cls.__name__} cannot open. "
                "shorttext_jax.load opens any."
            )
        return cls._around(model)

    @classmethod
    def _around(cls, model: Classifier) -> Self:
        estimator = cls(**dataclasses.asdict(model.config))
        estimator._model = model
        return estimator

    def __getstate__(self) -> dict[str, Any]:
        """Pickles the saved format, which later releases open, rather than the classes' insides."""
        state = dict(super().__getstate__())
        return state | ({"_model": taken_apart(self._model)} if "_model" in state else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        fitted = {"_model": put_together(*state["_model"])} if "_model" in state else {}
        super().__setstate__(state | fitted)

    def _fit(
        self,
        X: Any,
        y: Any,
        *,
        sample_weight: Any,
        init_from: Folder | None,
        workdir: Folder | None,
        links: LinkTables | None = None,
        **columns: Any,
    ) -> Self:
        # These import JAX, which a student predicts without.
        from shorttext_jax.run import Run
        from shorttext_jax.training.workspace import Workspace

        names = [field.name for field in dataclasses.fields(self._config_class)]
        config = self._config_class(**{name: getattr(self, name) for name in names})
        folder = None if workdir is None else Path(workdir)
        origin = None if init_from is None else Origin.open(Path(init_from), folder)
        query = as_query(X, columns.pop("ids", None))
        labels, multi_label, label_type = label_names(y)
        weights = _weights(sample_weight, len(labels))
        columns = {
            name: as_texts(cells, name) for name, cells in columns.items() if cells is not None
        }
        data, summary = dataset_from_columns(
            query.texts,
            [row if weight else [] for row, weight in zip(labels, weights, strict=True)],
            multi_label=multi_label,
            ids=query.ids,
            contexts=columns.get("context"),
            split=columns.get("split"),
            taxonomy=columns.get("taxonomy"),
            links=None if origin else links,
            weights=None if sample_weight is None else np.where(weights, weights, 1).tolist(),
        )
        warn(*summary.warnings)
        if origin:
            data = origin.extend(config, data, links)
            # Only text can hold labels of two types.
            label_type = label_type if label_type == origin.model.label_type else "str"
        run = Run(config, data, label_type=label_type, origin=origin)
        self._model, self.metrics_ = run.execute(Workspace(folder, self.verbose))
        return self

    def _class_values(self) -> np.ndarray:
        check_is_fitted(self)
        return label_values(self._model.classes, self._model.label_type)

    def _predict_proba(self, query: Query) -> np.ndarray:
        order = np.argsort(self._class_values())
        return self._model.probabilities(query)[:, order]

    def _predict(
        self, query: Query, threshold: float | None = None, target_precision: float | None = None
    ) -> Any:
        values, model = self._class_values(), self._model
        least = model.least_probability(threshold, target_precision)
        ranking = model.rank(query)
        chosen = model.chosen(ranking, least)
        if model.label_type == "indicator":
            indicator = np.zeros((len(chosen), len(values)), int)
            np.put_along_axis(indicator, ranking.classes, chosen, axis=1)
            return indicator[:, np.argsort(values)]
        if model.multi_label:
            rows = zip(ranking.classes, chosen, strict=True)
            return [values[classes[given]].tolist() for classes, given in rows]
        best = values[ranking.classes[:, 0]]
        return best if least is None else np.where(chosen[:, 0], best.astype(object), None)

    def _score(self, query: Query, y: Any, sample_weight: Any) -> float:
        labels, found = label_names(y)[0], label_names(self._predict(query))[0]
        if len(labels) != len(found):
            raise InputError(f"There are {len(found):,} texts but {len(labels):,} labels.")
        weights = _weights(sample_weight, len(labels)) * np.array(list(map(bool, labels)))
        if not weights.any():
            raise InputError("No row has a label to score against.")
        right = [set(true) == set(given) for true, given in zip(labels, found, strict=True)]
        return float(np.average(right, weights=weights))

    def _transform(self, query: Query) -> np.ndarray:
        check_is_fitted(self)
        # With no texts, a stand-in finds the width.
        return self._model.scorer.embeddings(query if query.texts else Query([""]))[
            : len(query.texts)
        ]

    def _explain(self, text: str, name: Any = None, links: LinkTables | None = None) -> Explanation:
        values = self._class_values().tolist()
        if not isinstance(text, str):
            raise InputError(f"explain takes one string, not a {type(text).__name__}.")
        found = explain(self._model, as_query([text], None if name is None else [name], links))
        return dataclasses.replace(found, label=values[self._model.classes.index(str(found.label))])


def _weights(sample_weight: Any, rows: int) -> np.ndarray:
    weights = np.ones(rows) if sample_weight is None else np.asarray(sample_weight, float)
    if weights.shape != (rows,) or not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError(f"sample_weight must be {rows:,} numbers, one a row, none negative.")
    return weights


def as_query(X: Any, ids: Any = None, links: LinkTables | None = None) -> Query:
    """`X` is texts, or a table with `text` and perhaps `id`."""
    if names := list(getattr(X, "column_names", getattr(X, "columns", ()))):
        if "text" not in names and len(names) > 1:
            raise InputError(f"X is a table without a column 'text'. It has {names}.")
        ids = X["id"] if ids is None and "id" in names and len(names) > 1 else ids
        X = X["text" if "text" in names else names[0]]
    texts, ids = as_texts(X, "X"), None if ids is None else as_texts(ids, "ids")
    if ids is not None and len(ids) != len(texts):
        raise InputError(f"There are {len(texts):,} texts but {len(ids):,} ids.")
    return Query(texts, ids, links)


def create(model: str, **settings: Any) -> Any:
    """An unfitted estimator of any `--model`, with `launch.train`'s flags for arguments."""
    if model not in MODELS:
        raise InputError(f"model must be one of {', '.join(MODELS)}, not {model!r}.")
    return MODELS[model]()().estimator_class()(**settings)


def load(folder: Folder) -> Estimator:
    """Opens any model's folder, as the estimator that it belongs to."""
    model = load_model(Path(folder))
    return model.config.estimator_class()._around(model)


def _initializer(config: type[ModelConfig]) -> Any:
    """An `__init__` with a real signature, which is where scikit-learn finds the parameters."""
    defaults: dict[str, Any] = {field.name: field.default for field in dataclasses.fields(config)}
    defaults["verbose"] = False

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
