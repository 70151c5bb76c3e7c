"""Decides which rows a tab shows next, so that no two tabs get the same one."""

import itertools
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from shorttext_jax.data.review_format import AUDIT, INFORMATIVE, LIKELY_WRONG
from shorttext_jax.labelling.learner import Learner
from shorttext_jax.labelling.ledger import Ledger
from shorttext_jax.labelling.project import Project
from shorttext_jax.labelling.trainer import Trainer
from shorttext_jax.labelling.worker import Worker
from shorttext_jax.runs.review import Review

_ROWS_PER_AUDIT = 5
_LEASE_SECONDS = 600
_MOST_DOUBTS = 300


class Turn(NamedTuple):
    row: int
    reason: str


class Queues:
    def __init__(
        self, project: Project, ledger: Ledger, learner: Learner, trainer: Trainer
    ) -> None:
        self._project, self._ledger, self._learner, self._trainer = (
            project,
            ledger,
            learner,
            trainer,
        )
        texts = project.inputs.merged.texts
        order = np.random.default_rng([project.config.seed, 1]).permutation(len(texts)).tolist()
        self._shuffled = [row for row in order if texts[row].strip()]
        self._leases: dict[str, tuple[float, set[int]]] = {}
        self.doubts: dict[int, list[str]] = {}  # The model's suggestion for each doubted row.
        self._doubts_version: int | None = None
        self.doubter = Worker(self._find_doubts)

    def next(self, tab: str, held: Sequence[Turn], count: int, of_doubts: bool) -> list[Turn]:
        """Returns the turns that follow those `held`, which the tab has but has not saved."""
        ledger, now = self._ledger, time.monotonic()
        self._leases = {
            t: lease for t, lease in self._leases.items() if t != tab and lease[0] > now
        }
        taken = {turn.row for turn in held}
        others = {row for _, rows in self._leases.values() for row in rows}
        audits, turns = ledger.audits(), list(held)
        while len(turns) < len(held) + count:
            done = audits["audit"] + sum(turn.reason == AUDIT for turn in turns)
            is_due = _ROWS_PER_AUDIT * (done + 1) <= audits["all"] + len(turns) + 1
            offered = self._doubted() if of_doubts else self._useful(is_due)
            free = (turn for turn in offered if turn.row not in taken)
            # A row that another tab holds is shown only if there is no other.
            first, again = itertools.tee(free)
            if not (
                turn := next((t for t in first if t.row not in others), None) or next(again, None)
            ):
                break
            turns.append(turn)
            taken.add(turn.row)
        self._leases[tab] = now + _LEASE_SECONDS, taken
        return turns[len(held) :]

    def _useful(self, audit_is_due: bool) -> Iterator[Turn]:
        ledger, learner = self._ledger, self._learner

        def is_new(row: int) -> bool:
            """Returns whether nobody has skipped the row, or labelled it by itself."""
            return all(answer.in_bulk for answer in ledger.answers.get(row, ()))

        if audit_is_due or not learner.suggester:
            # Rows that a model or a search labelled are drawn too, or the draw would not be fair.
            yield from (
                Turn(r, AUDIT) for r in self._shuffled if is_new(r) and ledger.is_guessed(r)
            )
        unlabelled = (row for row in reversed(self._shuffled) if ledger.labels[row] is None)
        for row in itertools.chain(learner.queue, unlabelled):
            if is_new(row) and self._needs_a_class(row):
                yield Turn(row, INFORMATIVE)

    def _needs_a_class(self, row: int) -> bool:
        labels, entries = self._ledger.labels[row], self._ledger.index.entries
        return labels is None or any(
            label in entries and entries[label].is_node for label in labels
        )

    def _doubted(self) -> Iterator[Turn]:
        ledger = self._ledger
        if self._doubts_version != self._trainer.version and not self.doubter.is_busy:
            self.doubter.wake()
        for row in self.doubts:
            reasons = {answer.correction.reason for answer in ledger.answers.get(row, ())}
            if ledger.labels[row] is not None and LIKELY_WRONG not in reasons:
                yield Turn(row, LIKELY_WRONG)

    def _find_doubts(self) -> None:
        self._doubts_version, trained = self._trainer.version, self._trainer.trained
        if not trained:
            return
        with self._ledger.lock:
            self._ledger.reload()
            current, inputs = self._ledger.current, self._ledger.inputs
            rows = inputs.merged.row_of_line
            # A finger may slip on the page, so the labels that were given there are doubted too.
            checked = {
                line: found
                for line, found in current.checked.items()
                if found.reason == LIKELY_WRONG or not self._ledger.labelling(int(rows[line]))
            }
        review, workspace = (
            Review(trained.model, _MOST_DOUBTS, LIKELY_WRONG),
            self._learner.workspace(),
        )
        table, lines, _ = review.of(
            inputs.table,
            inputs.options,
            self._project.links,
            workspace,
            current._replace(checked=checked),
        )
        suggested = [
            [s] if isinstance(s, str) else s or [] for s in table["suggested_label"].to_pylist()
        ]
        self.doubts = dict(zip(rows[lines].tolist(), suggested, strict=True))
