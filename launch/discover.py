"""Groups unlabelled rows, and writes the groups as a list of classes."""

import sys
from pathlib import Path

from launch import inputs
from launch.ask import LLM, llm_settings
from launch.cli import Command, Flag, Given
from shorttext_jax.data.options import DataOptions
from shorttext_jax.util.errors import warn

_MOST_LISTED = 15


def discover(given: Given) -> None:
    from shorttext_jax.data import write
    from shorttext_jax.runs import run_files
    from shorttext_jax.runs.discovering import CLASSES, FILES, REPORT, Discovery, Search
    from shorttext_jax.runs.input_rows import InputRows
    from shorttext_jax.runs.known_rows import KnownRows
    from shorttext_jax.runs.model_folder import load_model

    folder, known = Path(given["output"]), None
    llm = llm_settings(given) if any(flag.name in given for flag in LLM) else None
    for path in (folder / name for name in FILES):
        write.check_output(str(path), [given.get(flag.name, "") for flag in inputs.SOURCES])
        run_files.require_unprotected(path, Path(given.get("workdir") or folder))
        inputs.require_new(given, path)
    options = inputs.data_options(given, DataOptions())
    if given.get("workdir"):
        known = KnownRows.open(load_model(Path(given["workdir"])), Path(given["workdir"]))
        options = inputs.options_for(given, known.model, given["data"])
    settings = {name: given[name] for name in ("groups", "split_class", "encoder") if name in given}
    search = Search(known=known, **settings)
    classes = known.model.classes if known else []
    rows = InputRows.read(given["data"], options, classes)
    links = rows.links(given.get("edges", ""), given.get("interactions", ""))
    if not known and any(rows.labels):
        warn(f"The labels of {given['data']} play no part. With --workdir, they would.")
    found = Discovery.of(search, rows.query(links), rows.merged.contexts, rows.labels)
    if llm:
        from shorttext_jax.llm.group_names import named_by

        found = named_by(llm, found, known)
    found.save(folder, rows.followed_by(found.columns()), given["data"])

    print(found.summary)
    for group in found.groups[:_MOST_LISTED]:
        print(f"{group.size:8,}  {group.name} ({', '.join(group.words)})")
    print(f"Open {folder / REPORT} to see {'them all' if found.groups else 'the report'}.")
    if found.groups:
        print(f"Edit {folder / CLASSES} as you like, and give it to train as --classes.")


COMMAND = Command(
    "discover",
    "Groups the rows of --data, and writes classes.csv, rows.parquet and report.html.",
    {
        "Files": [
            *inputs.SOURCES,
            Flag("output", str, "The folder to write.", True, is_path=True),
            Flag("overwrite", bool, "Replace those files if they exist."),
        ],
        "What to look for": [
            Flag("groups", int, "How many groups there are. By default, the rows decide."),
            Flag("workdir", str, "A run. Finds only the groups that it lacks.", is_path=True),
            Flag("split_class", str, "With --workdir: shows how this class would split."),
            Flag("encoder", str, "As for train. `none` downloads nothing. [auto]"),
        ],
        "To have a language model name the groups": LLM,
        "Reading, with --workdir by default as in training": inputs.options_as_trained(
            *inputs.READING, *inputs.LABELS, "context_column"
        ),
    },
    discover,
)

if __name__ == "__main__":
    sys.exit(COMMAND.main())
