"""The `shorttext` command: the launchers as subcommands."""

import importlib
import importlib.metadata
import sys
from pathlib import Path

_COMMANDS = {
    "discover": "Group unlabelled rows into classes, or find new ones.",
    "train": "Train a model, or resume its run.",
    "predict": "Label the rows of a file.",
    "evaluate": "Score a model on labelled rows, or check new rows for drift.",
    "explain": "Show why a text gets its label.",
    "review": "List likely wrong labels, and the rows to label next.",
    "label": "Label rows on a page that learns as you go.",
    "ask": "Have a language model label the most useful rows.",
    "distill": "Teach a small, fast model from a trained one.",
    "export": "Write a student as ONNX, to run from any language.",
    "serve": "Answer HTTP requests with a model.",
    "study": "Compare a grid of settings over seeds or folds.",
    "quickstart": "Train the default model and the papers' two on data that is installed.",
}


def main() -> int:
    name, *arguments = sys.argv[1:] or ["--help"]
    if name == "--version":
        print(importlib.metadata.version("shorttext-jax"))
        return 0
    if name in ("-h", "--help", "help"):
        print("usage: shorttext COMMAND [--help] [--flagfile=FILE] --name=value ...\n")
        print(*(f"  {command:12}{summary}" for command, summary in _COMMANDS.items()), sep="\n")
        return 0
    if name not in _COMMANDS:
        print(f"error: There is no command {name!r}. Use {', '.join(_COMMANDS)}.", file=sys.stderr)
        return 2
    # Other projects have a package named `launch` too. Ours is the one beside this package.
    sys.path.insert(0, str(Path(__file__).parents[1]))
    importlib.import_module("launch")
    del sys.path[0]
    return importlib.import_module(f"launch.{name}").COMMAND.main(arguments, f"shorttext {name}")


if __name__ == "__main__":
    sys.exit(main())
