"""What the page shows, as JSON: rows, classes, groups, and how the work stands."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from shorttext_jax.data.columns import folded
from shorttext_jax.data.review_format import AUDIT, LIKELY_WRONG
from shorttext_jax.data.stream import KEPT
from shorttext_jax.discovery.grouping import Grouping
from shorttext_jax.labelling.class_index import Entry, searchable
from shorttext_jax.labelling.learner import SUGGESTIONS, Learner
from shorttext_jax.labelling.ledger import Ledger
from shorttext_jax.labelling.project import Project
from shorttext_jax.labelling.queues import Queues, Turn
from shorttext_jax.labelling.trainer import Trainer
from shorttext_jax.labelling.worker import Worker
from shorttext_jax.runs.rounds import outlook
from shorttext_jax.util.errors import InputError

Json = dict[str, Any]

_PANDAS_INDEX = "__index_level_"  # How the column begins in which pandas saves row numbers.
_EXAMPLES, _MOST_NEEDY, _ENOUGH_ROWS = 3, 12, 3
_MOST_MATCHES, _MOST_LISTED = 30, 200
_MOST_LIKELY = 30
_MOST_RESULTS, _MOST_GROUPED = 100, 4000
_LONGEST_TEXT, _LONGEST_EXAMPLE = 5000, 120


class Desk:
    """Joins the ledger to the workers behind it."""

    def __init__(self, project: Project, ledger: Ledger, is_stale: bool) -> None:
        self.project, self.ledger = project, ledger
        self.trainer = Trainer(project, ledger, is_stale)
        self.learner = Learner(project, ledger, self.trainer)
        self.queues = Queues(project, ledger, self.learner, self.trainer)
        self._grouper = Worker(self._find_groups)
        self._groups: tuple[np.ndarray, Grouping] | None = None
        self.trainer.on_trained = self.learner.worker.wake
        ledger.on_change += [self.learner.worker.wake, self.trainer.follow]
        self.trainer.follow()

    def stop(self) -> None:
        for part in (self.trainer, self.learner, self.queues.doubter, self._grouper):
            part.stop()

    def state(self) -> Json:
        ledger, learner, trainer = self.ledger, self.learner, self.trainer
        workers = trainer.worker, learner.embedder, learner.worker, self.queues.doubter
        with ledger.lock:
            classes = ledger.index.classes
            needy = [c for c in classes if len(ledger.rows_of_class.get(c, ())) < _ENOUGH_ROWS]
            needy.sort(key=lambda label: len(ledger.rows_of_class.get(label, ())))
            found = {
                "run": self.project.folder.resolve().name,
                "store": ledger.name,
                "rows_digest": self.project.rows_digest,
                "multi_label": ledger.multi_label,
                "rows": len(ledger.labels),
                "labelled": len(ledger.labels) - ledger.labels.count(None),
                "skipped_audits": ledger.audits()["skipped"],
                "classes": len(classes),
                "needy": [self._class(label) for label in needy[:_MOST_NEEDY]],
                "needy_count": len(needy),
                "version": ledger.version,
            }
        metrics, rounds = trainer.trained[1:] if trainer.trained else ({}, [])
        return found | {
            "learnt_version": learner.suggester.version if learner.suggester else None,
            "queue_version": learner.queue_version,
            "is_trained": trainer.is_current,
            "is_doubting": self.queues.doubter.is_busy,
            "embedded": learner.embedded / learner.to_embed,
            "estimate": metrics.get("estimate"),
            "basis": metrics.get("estimate_basis", "") if "estimate" in metrics else "",
            "machine_labels": metrics.get("machine_labels", {}).get("verdict", ""),
            "rounds": [vars(each) for each in rounds if each.accuracy is not None],
            "outlook": outlook(rounds),
            "problem": next(filter(None, (worker.problem for worker in workers)), ""),
        }

    def next(self, tab: str, held: Sequence[Turn], count: int, of_doubts: bool) -> list[Json]:
        with self.ledger.lock:
            turns = self.queues.next(tab, held, count, of_doubts)
        guesses = self._guesses([turn.row for turn in turns if turn.reason != AUDIT])
        with self.ledger.lock:
            return [self._card(turn, guesses.get(turn.row, [])) for turn in turns]

    def classes(self, typed: str, as_a_list: bool) -> Json:
        index = self.ledger.index
        labels = index.matching(typed, _MOST_LISTED if as_a_list else _MOST_MATCHES)
        with self.ledger.lock:
            return {"classes": list(map(self._class, labels)), "exists": index.find(typed)}

    def search(self, typed: str, group: int | None, label: str, unlabelled: bool) -> Json:
        """Returns the rows with every typed word: all, those of a group, or a class's likeliest."""
        ledger, words, texts = self.ledger, searchable(typed).split(), self._searchable_texts
        rows = list(range(len(texts)))
        if group is not None and self._groups:
            rows = self._groups[0][self._groups[1].numbers == group].tolist()
        elif label:
            rows = self._likeliest(label)
        for word in words:
            rows = [row for row in rows if word in texts[row]]
        with ledger.lock:
            rows = [row for row in rows if not unlabelled or ledger.labels[row] is None]
            shown = [
                {"row": row, "text": self._text(row), "labels": self._labels(row)}
                for row in rows[:_MOST_RESULTS]
            ]
            return {"rows": shown, "count": len(rows), "seen": ledger.latest_number}

    def groups(self, afresh: bool) -> Json:
        """Returns the groups of like rows, or None for them while they are being found."""
        if not self._grouper.is_busy and (afresh or not (self._groups or self._grouper.problem)):
            self._groups = None
            self._grouper.wake()
        if self._grouper.is_busy or not self._groups:
            return {
                "groups": None,
                "problem": "" if self._grouper.is_busy else self._grouper.problem,
            }
        return {"groups": list(map(dataclasses.asdict, self._groups[1].groups)), "problem": ""}

    def _find_groups(self) -> None:
        while not self.learner.is_ready.wait(1):
            if problem := self.learner.embedder.problem:
                raise InputError(problem)
        rows, merged = self.learner.unlabelled_sample(_MOST_GROUPED), self.project.inputs.merged
        contexts = merged.contexts and [merged.contexts[row] for row in rows]
        texts, taken = [merged.texts[row] for row in rows], self.ledger.index.entries
        self._groups = rows, Grouping.of(texts, self.learner.embed, 0, contexts, taken=taken)

    def _likeliest(self, label: str) -> list[int]:
        """Returns unlabelled rows that have the class among their suggestions, the surest first."""
        suggester, rows = self.learner.suggester, self.learner.unlabelled_sample(_MOST_GROUPED)
        if not (suggester and label in suggester.model.classes):
            return []
        ranking = suggester.model.rank(suggester.query.take(rows), SUGGESTIONS)
        is_wanted = ranking.classes == suggester.model.classes.index(label)
        chances = (ranking.probabilities * is_wanted).sum(axis=1)
        return rows[np.argsort(-chances)[: min(np.count_nonzero(chances), _MOST_LIKELY)]].tolist()

    def _guesses(self, rows: list[int]) -> dict[int, list[str]]:
        if not (rows and (suggester := self.learner.suggester)):
            return {}
        model = suggester.model
        ranking = model.rank(suggester.query.take(np.array(rows)), 2 * SUGGESTIONS)
        best = ranking.classes[:, : 2 * SUGGESTIONS]
        return {row: [model.classes[c] for c in own] for row, own in zip(rows, best, strict=True)}

    def _card(self, turn: Turn, guesses: list[str]) -> Json:
        ledger, (row, reason), inputs = self.ledger, turn, self.project.inputs
        if reason == LIKELY_WRONG:
            guesses = [*(ledger.labels[row] or ()), *self.queues.doubts.get(row, ()), *guesses]
        # The model may be older than the latest change to the classes.
        offered = list(dict.fromkeys(filter(None, map(ledger.index.find, guesses))))
        table, line = inputs.table.columns, inputs.merged.first_line[row]
        cells = {name: column[row] for name, column in inputs.merged.columns.items()}
        for role in table.column_names:
            name = role.removeprefix(KEPT)
            is_context = folded(name) == folded(inputs.options.context_column)
            if name != role and not (is_context or name.startswith(_PANDAS_INDEX)):
                cells[name] = table[role][line].as_py()
        cells = {"id": inputs.merged.ids[row]} | cells if inputs.merged.ids else cells
        return {
            "row": row,
            "reason": reason,
            "seen": ledger.latest_number,
            "text": self._text(row),
            "context": inputs.merged.contexts[row][:_LONGEST_TEXT]
            if inputs.merged.contexts
            else "",
            "columns": [[name, cell[:_LONGEST_TEXT]] for name, cell in cells.items() if cell],
            "labels": None if reason == AUDIT else self._labels(row),
            "suggestions": [self._class(label, row) for label in offered[:SUGGESTIONS]],
        }

    def _class(self, label: str, but_row: int = -1) -> Json:
        ledger, rows = self.ledger, self.ledger.rows_of_class.get(label, {})
        sure = (row for row in rows if row != but_row and not ledger.is_guessed(row))
        examples = [self._text(row, _LONGEST_EXAMPLE) for row in itertools.islice(sure, _EXAMPLES)]
        entry = ledger.index.entries.get(label, Entry(label))
        return vars(entry) | {"rows": len(rows), "examples": examples}

    def _labels(self, row: int) -> list[Json] | None:
        if (labels := self.ledger.labels[row]) is None:
            return None
        return [vars(self.ledger.index.entries.get(label, Entry(label))) for label in labels]

    def _text(self, row: int, most: int = _LONGEST_TEXT) -> str:
        text = self.project.inputs.merged.texts[row]
        return text if len(text) <= most else f"{text[:most]}…"

    @functools.cached_property
    def _searchable_texts(self) -> list[str]:
        return list(map(searchable, self.project.inputs.merged.texts))
