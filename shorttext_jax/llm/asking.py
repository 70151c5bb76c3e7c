"""Has a language model label the most useful rows, in rounds with a refit between them."""

import collections
import dataclasses
import statistics
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from tqdm import tqdm

from shorttext_jax.data.columns import counted
from shorttext_jax.data.dataset import Dataset, Split
from shorttext_jax.data.source_column import SOURCE
from shorttext_jax.inference.informative import RowPicker
from shorttext_jax.inference.quick_model import quick_model
from shorttext_jax.llm.client import LanguageModel, Problem, Request
from shorttext_jax.llm.journal import Journal
from shorttext_jax.llm.questions import Questions, Rows
from shorttext_jax.util.errors import InputError, warn
from shorttext_jax.util.progress import progress_bar

Answer = list[str] | Problem

_FEWEST_IN_A_ROUND, _MOST_ROUNDS = 50, 8
_SAMPLED_REQUESTS = 20
# Without this many of a person's rows, a few that the classifier is sure of serve as checks.
_ENOUGH_CHECKS, _CONTROLS, _CONTROL_SHARE, _MOST_RANKED = 20, 12, 0.2, 2000
_FEWEST_TO_WARN, _POOR_AGREEMENT = 5, 0.5
_CLASSES_FOR_A_TOP_FIVE = range(15, 201)  # With fewer it is too easy, and with more too hard.


class Asking:
    def __init__(self, questions: Questions, llm: LanguageModel, journal: Journal) -> None:
        self._questions, self._llm, self._journal = questions, llm, journal
        self.answers: dict[int, Answer] = {}
        if not len(questions.unlabelled):
            raise InputError(
                f"{questions.inputs.table.origin} has no unlabelled row that {questions.llm} has"
                " not been asked about."
            )
        self._controls = self._surest_rows()
        open_rows = [*questions.checks.tolist(), *questions.unlabelled.tolist()]
        self._wanted = min(questions.budget, len(open_rows))
        for row in open_rows if journal.entries else ():
            stored = journal.entries.get(questions.key(row))
            if stored is not None and len(self.answers) < self._wanted:
                self.answers[row] = Problem(stored) if isinstance(stored, str) else stored

    def sample_requests(self) -> list[Request]:
        questions = self._questions
        rows = np.concatenate([questions.unlabelled, questions.checks])[:_SAMPLED_REQUESTS]
        return list(map(questions.request, rows, questions.offered(rows)))

    def announcement(self) -> str:
        """Says how much will be sent where."""
        left, settings = self._wanted - len(self.answers), self._llm.settings
        tokens = left * statistics.mean([request.tokens for request in self.sample_requests()])
        kept = f" {counted(len(self.answers), 'answer')} from an earlier call will be used too."
        return settings.announcement(counted(left, "row"), tokens) + kept * bool(self.answers)

    def run(self) -> None:
        questions, size = self._questions, max(_FEWEST_IN_A_ROUND, self._wanted // _MOST_ROUNDS)
        self._journal.require_writable()
        with progress_bar("Asking", self._wanted, "row", initial=len(self.answers)) as bar:
            self._ask([*questions.checks.tolist(), *self._controls], bar)
            picker, model = None, questions.model
            while (left := self._wanted - len(self.answers)) > 0:
                rest = np.setdiff1d(questions.unlabelled, list(self.answers))
                if len(rest) <= left:  # There is nothing to choose.
                    return self._ask(rest.tolist(), bar)
                if picker is None or np.isin(picker.rows, rest).sum() < min(left, size):
                    picker = RowPicker.of(questions.model, questions.data, rest)
                data = self._with_answers()
                if len(self.answers) > len(questions.checks) + len(self._controls):
                    model = quick_model(questions.model, data, questions.workspace)
                query, count = model.scorer.placed(questions.query, quiet=True), min(left, size)
                picks = picker.informative(model, data, query, count, passed=self.answers)
                self._ask([pick.row for pick in picks] or rest[:count].tolist(), bar)
        return None

    def table(self) -> pa.Table:
        """Returns the rows that were answered, as `--corrections` takes them."""
        answers = {row: a for row, a in sorted(self.answers.items()) if a is not Problem.FAILED}
        labels = [None if isinstance(a, Problem) else a for a in answers.values()]
        problems = [a.value if isinstance(a, Problem) else None for a in answers.values()]
        columns = self._questions.inputs.columns(np.array(list(answers), int), labels)
        added = {
            SOURCE.name: pa.array([self._questions.source] * len(answers), pa.string()),
            "no_label_because": pa.array(problems, pa.string()),
        }
        return pa.table(columns | added)

    def summary(self) -> list[str]:
        """Counts the answers, and warns if they look poor."""
        name = self._llm.settings.llm
        problems = collections.Counter(a for a in self.answers.values() if isinstance(a, Problem))
        labelled, asked = len(self.answers) - problems.total(), counted(len(self.answers), "row")
        lines = [f"{name} labelled {labelled:,} of {asked}."]
        if problems:
            lines.append(f"No label: {', '.join(f'{n:,} {why}' for why, n in problems.items())}.")
        if problems[Problem.FAILED]:
            lines.append("The same command again asks for the rows that got no answer.")
        if problems[Problem.CUT_OFF]:
            lines.append("A model that reasons before it answers may need more --llm_tokens.")
        if not self._llm.takes_schemas:
            lines.append("The server takes no JSON schema, so the answers were checked afterwards.")
        comparisons = [(words, agreed) for words, agreed in self._comparisons() if agreed]
        for words, agreed in comparisons:
            lines.append(words.format(f"{sum(agreed):,} of {counted(len(agreed), 'row')}"))
        if any(len(a) >= _FEWEST_TO_WARN and np.mean(a) < _POOR_AGREEMENT for _, a in comparisons):
            warn(
                f"{name} seems to label these rows badly. Try a larger model, or describe the"
                " classes. Once a person has labelled some rows, train leaves out labels that do"
                " harm."
            )
        return lines

    def _comparisons(self) -> Iterator[tuple[str, list[bool]]]:
        """Yields the ways to check the answers: a sentence, and whether each row passes."""
        questions, model = self._questions, self._questions.model
        answers = {row: a for row, a in self.answers.items() if a is not Problem.FAILED}
        data, checks = questions.labels.data, questions.checks.tolist()
        names = data.classes + data.unseen_classes
        of_person = [sorted(names[n] for n in row) for row in data.labels[checks].tolil().rows]
        for expected, words in (
            (dict(zip(checks, of_person, strict=True)), "a person labelled"),
            (self._controls, "the classifier is surest of"),
        ):
            agreed = [answers[row] == labels for row, labels in expected.items() if row in answers]
            yield f"It agrees on {{}} that {words}.", agreed
        # A small model gets the plainest rows right, and shows itself only on the others.
        if len(checks) < _ENOUGH_CHECKS and len(model.classes) in _CLASSES_FOR_A_TOP_FIVE:
            rows = [row for row in answers if row not in self._controls]
            query = model.scorer.placed(questions.query, quiet=True).take(np.array(rows, int))
            likeliest = [
                {model.classes[n] for n in best[:5]} for best in model.rank(query, 5).classes
            ]
            near = [
                not (isinstance(answers[r], Problem) or five.isdisjoint(answers[r]))
                for r, five in zip(rows, likeliest, strict=True)
            ]
            yield "For {}, it gives one of the classifier's five likeliest classes.", near

    def _ask(self, rows: Sequence[int], bar: tqdm) -> None:
        questions = self._questions
        rows = [row for row in rows if row not in self.answers][: self._wanted - len(self.answers)]
        offered = questions.offered(np.array(rows, int))
        items = [
            (r, c, questions.request(r, c), questions.key(r))
            for r, c in zip(rows, offered, strict=True)
        ]
        for row, answer in self._llm.for_each(self._ask_one, items):
            self.answers[row] = answer
            bar.update()

    def _ask_one(self, item: tuple[int, list[str], Request, str]) -> tuple[int, Answer]:
        row, classes, request, key = item
        reply = self._llm.reply(request)
        is_text = not isinstance(reply, Problem)
        answer = self._questions.prompts.labels(reply, classes) if is_text else Problem(reply)
        if answer is not Problem.FAILED:
            self._journal.add(key, answer)
        return row, answer

    def _surest_rows(self) -> dict[int, list[str]]:
        """Returns the classifier's labels for its surest rows, with the classes in turn."""
        questions, model = self._questions, self._questions.model
        if len(questions.checks) >= _ENOUGH_CHECKS or model.multi_label:
            return {}
        rows: Rows = np.setdiff1d(questions.unlabelled, questions.data.set_aside())[:_MOST_RANKED]
        ranking = model.rank(model.scorer.placed(questions.query, quiet=True).take(rows))
        turns, ranked = collections.Counter[str](), list[tuple[int, int, int, list[str]]]()
        for place in np.argsort(-ranking.probabilities[:, 0], kind="stable"):
            turns[label := model.classes[ranking.classes[place, 0]]] += 1
            ranked.append((turns[label], len(ranked), int(rows[place]), [label]))
        count = min(_CONTROLS, int(_CONTROL_SHARE * questions.budget))
        return {row: labels for *_, row, labels in sorted(ranked)[:count]}

    def _with_answers(self) -> Dataset:
        """Returns the data in which the unlabelled rows have the labels that were given so far."""
        data = self._questions.data
        labels, split = data.labels.tolil(), data.split.copy()
        for row, answer in self.answers.items():
            if split[row] == Split.UNLABELLED and not isinstance(answer, Problem):
                labels[row, data.columns_of(answer)], split[row] = True, Split.TRAIN
        return dataclasses.replace(data, labels=type(data.labels)(labels), split=split)
