"""The figures that `/metrics` gives to Prometheus."""

import threading
from typing import Any

import prometheus_client as prometheus
from starlette.types import Scope

_PATHS = "/", "/predict", "/explain", "/health", "/metrics", "/openapi.json"
_MOST_LABELS = 500  # that have a series of their own
_PROBABILITIES = 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99


class Figures:
    """Counts one process's requests and predictions."""

    def __init__(self) -> None:
        self.registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=self.registry)

        def metric(kind: Any, name: str, meaning: str, *labels: str, **settings: Any) -> Any:
            return kind(f"shorttext_{name}", meaning, labels, registry=self.registry, **settings)

        counter, gauge, histogram = prometheus.Counter, prometheus.Gauge, prometheus.Histogram
        sizes = [2**power for power in range(11)]
        self.batches = metric(histogram, "batch_texts", "Texts in a model's call.", buckets=sizes)
        self.waiting = metric(gauge, "waiting_texts", "Texts that wait for the model.")
        self.load_failed = metric(gauge, "load_failed", "1 if a newer model cannot be used.")
        self._model = metric(prometheus.Info, "model", "The model in use.")
        self._requests = metric(counter, "requests", "Requests answered.", "path", "status")
        self._seconds = metric(histogram, "request_seconds", "Time to answer.", "path")
        self._texts = metric(counter, "texts", "Texts that /predict has answered.")
        self._abstentions = metric(counter, "abstentions", "Texts that got no label.")
        self._labels = metric(counter, "labels", "Labels given.", "label")
        self._other_labels = metric(counter, "other_labels", "Labels given that have no series.")
        self._probabilities = metric(
            histogram, "probability", "Probabilities returned.", buckets=_PROBABILITIES
        )
        self._series: dict[str, prometheus.Counter] = {}  # by label
        self._series_lock = threading.Lock()  # A new model is noted on another thread.

    def note_model(self, run: str, checksum: str, classes: list[str]) -> None:
        """Names the model in use. If its classes are few, each gets a series that starts at 0."""
        self._model.info({"run": run, "checksum": checksum})
        self.load_failed.set(0)
        with self._series_lock:
            if len(self._series.keys() | classes) > _MOST_LABELS:
                for label in self._series.keys() - classes:  # of earlier models
                    self._labels.remove(label)
                    del self._series[label]
            for label in classes if len(classes) <= _MOST_LABELS else ():
                self._counter_of(label)

    def count_request(self, scope: Scope, status: int, seconds: float) -> None:
        # The application may be mounted under a prefix.
        paths = scope["path"].removeprefix(scope.get("root_path", "")), scope["path"]
        path = next((path for path in paths if path in _PATHS), "other")
        self._requests.labels(path, status).inc()
        self._seconds.labels(path).observe(seconds)

    def count_predictions(self, predictions: list[dict[str, Any]]) -> None:
        self._texts.inc(len(predictions))
        with self._series_lock:
            for prediction in predictions:
                if not (labels := _listed(prediction["label"])):
                    self._abstentions.inc()
                for label in labels:
                    self._counter_of(label).inc()
                for probability in _listed(prediction["probability"]):
                    self._probabilities.observe(probability)

    def _counter_of(self, label: str) -> prometheus.Counter:
        if label not in self._series and len(self._series) < _MOST_LABELS:
            self._series[label] = self._labels.labels(label)
        return self._series.get(label, self._other_labels)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
