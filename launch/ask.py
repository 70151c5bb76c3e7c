"""Has a language model label the rows that would teach the most."""

import contextlib
import dataclasses
import json
import logging
import sys
from pathlib import Path

from launch import inputs
from launch.cli import Command, Flag, Given, flags_of
from shorttext_jax.llm.settings import LlmSettings
from shorttext_jax.util.errors import InputError

LLM = flags_of(dataclasses.fields(LlmSettings))
_ROWS = 300
_RESUMES = "The answers so far are kept, and the same command goes on from there."


def llm_settings(given: Given) -> LlmSettings:
    settings = LlmSettings(**{flag.name: given[flag.name] for flag in LLM if flag.name in given})
    inputs.require_extra("llm", "--llm", "openai")
    return settings


def ask(given: Given) -> None:
    settings = llm_settings(given)
    if not (given.get("output") or given.get("dry_run")):
        raise InputError("--output is required. It names the file of answers to write.")
    from shorttext_jax.data import write
    from shorttext_jax.llm.asking import Asking
    from shorttext_jax.llm.client import LanguageModel
    from shorttext_jax.llm.journal import JOURNAL, Journal
    from shorttext_jax.llm.questions import Questions
    from shorttext_jax.runs.input_rows import InputRows
    from shorttext_jax.runs.origin import Origin
    from shorttext_jax.runs.run_files import run_of
    from shorttext_jax.util.digest import file_digest

    folder, output = Path(given["workdir"]), given.get("output", "")
    origin, journal = Origin.open(folder, None), Journal(run_of(folder) / JOURNAL)
    if output:
        inputs.check_output(given, output)
        write.check_output(output, [given.get("corrections", "")])
        write.check_extension(output)
        # A file that is just as this command wrote it holds nothing that the journal lacks.
        if Path(output).exists() and file_digest(Path(output)) not in journal.entries:
            inputs.require_new(given, output)
    model = origin.model
    options = inputs.options_for(given, model, given["data"])
    options = dataclasses.replace(options, multi_label=options.multi_label or model.multi_label)
    rows = InputRows.read(given["data"], options, model.classes)
    links = rows.links(**inputs.graph_sources(given, model.config))
    corrections, budget = given.get("corrections") or None, given.get("rows", _ROWS)
    # What the fits would log is about a run that is never trained.
    logging.getLogger("shorttext_jax").setLevel(logging.WARNING)
    questions = Questions.of(origin, rows, links, corrections, settings.llm, budget)

    with contextlib.closing(LanguageModel(settings)) as llm:
        asking = Asking(questions, llm, journal)
        if given.get("dry_run"):
            print(asking.announcement().replace("Sending", "This would send"), file=sys.stderr)
            print(json.dumps(llm.body(asking.sample_requests()[0]), indent=2, ensure_ascii=False))
            return
        print(asking.announcement(), file=sys.stderr, flush=True)
        try:
            asking.run()
        except InputError as error:
            raise InputError(f"{error} {_RESUMES}" if asking.answers else str(error)) from None
    write.write_tables(iter([asking.table()]), output, options.encoding)
    journal.add(file_digest(Path(output)), "written")
    print(*asking.summary(), f"Give {output} to train as --corrections.", sep="\n", file=sys.stderr)


COMMAND = Command(
    "ask",
    "Sends the most useful unlabelled rows of --data to a language model, and writes its labels.",
    {
        "Files": [
            inputs.SAVED_MODEL,
            *inputs.SOURCES,
            Flag("corrections", str, "Reviews that the run has not taken yet.", is_path=True),
            Flag("output", str, "The file to write, for train's --corrections.", is_path=True),
            Flag("overwrite", bool, "Replace that file, even if someone has edited it."),
        ],
        "What to ask": [
            Flag("rows", int, f"The most rows to send, with one request for each. [{_ROWS}]"),
            Flag("dry_run", bool, "Print one request, and send nothing."),
            *LLM,
        ],
        "Reading, by default as in training": inputs.options_as_trained(
            *inputs.READING, *inputs.LABELS, "context_column"
        ),
    },
    ask,
    on_interrupt=f"Interrupted. {_RESUMES}",
)

if __name__ == "__main__":
    sys.exit(COMMAND.main())
