"""What every launcher does: flags, help, messages and the exit status."""

import dataclasses
import difflib
import functools
import io
import itertools
import logging
import os
import sys
import textwrap
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from absl import flags

from launch import compilation_cache
from shorttext_jax.util.errors import InputError, InputWarning
from shorttext_jax.util.flagfile import read_flags

Given = dict[str, Any]
"""Maps the flags that the user set to their values."""

_ONE_FILE = {
    "data",
    "classes",
    "validation_data",
    "test_data",
    "edges",
    "interactions",
    "corrections",
}


class _NumberParser(flags.ArgumentParser[float]):
    """Says what a flag takes, where absl would pass on Python's own message."""

    def __init__(self, parser: flags.ArgumentParser[Any], wanted: str) -> None:
        self._parser, self._wanted = parser, wanted

    def parse(self, argument: str) -> float | None:
        try:
            return self._parser.parse(argument)
        except ValueError:
            raise ValueError(f"it takes {self._wanted}") from None


_DEFINERS: dict[type, Any] = {
    str: flags.DEFINE_string,
    int: functools.partial(flags.DEFINE, _NumberParser(flags.IntegerParser(), "one whole number")),
    float: functools.partial(
        flags.DEFINE, _NumberParser(flags.FloatParser(), "one number, such as 0.5")
    ),
    bool: flags.DEFINE_boolean,
    list: flags.DEFINE_multi_string,
}


@dataclasses.dataclass(frozen=True)
class Flag:
    name: str
    kind: type
    help: str
    required: bool = False
    is_path: bool = False


def flags_of(fields: Iterable[dataclasses.Field]) -> list[Flag]:
    return [Flag(field.name, type(field.default), describe(field)) for field in fields]


def describe(field: dataclasses.Field) -> str:
    choices = field.metadata.get("choices", ())
    listed = f" One of {', '.join(map(str, choices))}." if len(choices) > 1 else ""
    return field.metadata["help"] + listed + (f" [{field.default}]" if field.default != "" else "")


@dataclasses.dataclass(frozen=True)
class Command:
    """Describes a launcher. Its flags go in a private registry, so importing it defines none."""

    name: str
    summary: str
    groups: dict[str, list[Flag]]
    action: Callable[[Given], int | None]
    # Help shows each of these groups only if the named argument is also given.
    folded: dict[str, str] = dataclasses.field(default_factory=dict)
    on_interrupt: str = "Interrupted."

    def main(self, arguments: list[str] | None = None, program: str = "") -> int:
        """Runs the command and returns its exit status, which is 2 for a user's mistake."""
        arguments = sys.argv[1:] if arguments is None else arguments
        if {"-h", "-help", "--help", "--helpfull", "--helpshort"} & set(arguments):
            print(self.help(program or f"python -m launch.{self.name}", arguments))
            return 0
        # Transformers would report that PyTorch is missing, which nothing here needs.
        os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
        cache = compilation_cache.keep_compilations()
        if isinstance(sys.stdout, io.TextIOWrapper):  # a label may not fit the terminal's encoding
            sys.stdout.reconfigure(errors="backslashreplace")
        handler = logging.StreamHandler()
        loggers = list(map(logging.getLogger, ("launch", "shorttext_jax", "pacs_jax", "gcn_jax")))
        for logger in loggers:
            logger.addHandler(handler)
            logger.setLevel(logging.INFO)
            logger.propagate = False
        try:
            with warnings.catch_warnings(action="always", category=InputWarning):
                _print_warnings(cache)
                return self.action(self.parse(arguments)) or 0
        except InputError as error:
            print("error:", error, file=sys.stderr)
            return 2
        except BrokenPipeError:  # as in `| head`. Python would complain again as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 141
        except KeyboardInterrupt:
            print(f"\n{self.on_interrupt}", file=sys.stderr)
            return 130
        finally:
            for logger in loggers:
                logger.removeHandler(handler)
            if cache:
                compilation_cache.trim(cache)

    def parse(self, arguments: list[str]) -> Given:
        known = {flag.name: flag for group in self.groups.values() for flag in group}
        values = flags.FlagValues()
        for flag in known.values():
            _DEFINERS[flag.kind](flag.name, None, flag.help, flag_values=values)
        try:
            _, *positional = values([self.name, *expanded(arguments)])
        except flags.UnrecognizedFlagError as error:
            near = difflib.get_close_matches(error.flagname, known, n=1)
            hint = f"Did you mean --{near[0]}?" if near else "See --help."
            raise InputError(f"There is no flag --{error.flagname}. {hint}") from None
        except flags.Error as error:
            raise InputError(f"{error}. See --help.") from None
        if positional:
            raise InputError(
                f"Unexpected argument {positional[0]!r}. Write flags as --name=value, "
                "and quote a value that holds a space or a *."
            )
        given: Given = {name: values[name].value for name in known if values[name].present}
        for flag in known.values():
            if flag.required and not given.get(flag.name):
                raise InputError(f"--{flag.name} is required. {flag.help}")
            if flag.is_path and flag.name in given:
                given[flag.name] = os.path.expanduser(given[flag.name])  # noqa: PTH111
        return given

    def help(self, program: str, arguments: list[str]) -> str:
        lines = [f"usage: {program} [--flagfile=FILE] --name=value ...", ""]
        lines.append(self.summary)
        for title, group in self.groups.items():
            if title in self.folded and self.folded[title] not in arguments:
                continue
            lines += ["", f"{title}:"]
            for flag in group:
                name = f"  --{'[no]' if flag.kind is bool else ''}{flag.name} ".ljust(26)
                lines += textwrap.wrap(
                    flag.help, 100, initial_indent=name, subsequent_indent=" " * 26
                )
        return "\n".join(lines)


def _print_warnings(cache: Path | None) -> None:
    """Prints each warning once, but mends the compilation cache if a warning is about that."""
    print_once = functools.cache(lambda text: print("warning:", text, file=sys.stderr))

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if not (cache and compilation_cache.delete_damaged(cache, str(message))):
            print_once(str(message))

    warnings.showwarning = show
    warnings.filterwarnings("always", compilation_cache.CACHE_WARNING)


def expanded(arguments: Iterable[str], within: tuple[Path, ...] = ()) -> list[str]:
    """Returns the arguments with each flag file replaced by its flags.

    The files' flags come first, so that a flag on the command line overrides them.
    """
    direct: list[str] = []
    found: list[str] = []
    remaining = iter(arguments)
    for argument in remaining:
        name, equals, value = argument.partition("=")
        if name not in ("--flagfile", "-flagfile"):
            direct.append(argument)
            found += [argument] if within else []
            continue
        path = Path(value if equals else next(remaining, "")).expanduser()
        # The shipped files are found from any folder, as they are from the checkout's.
        if not path.exists() and path.parts[:2] == ("launch", "flags"):
            path = Path(__file__).parents[1] / path
        if path.resolve() in within:
            raise InputError(f"The flag file {path} includes itself.")
        found += expanded(read_flags(path), (*within, path.resolve()))
    _refuse_repeated_files(direct)
    return found if within else found + direct


def _refuse_repeated_files(arguments: list[str]) -> None:
    """Refuses a file flag that is given twice, since the second file would replace the first."""
    files: dict[str, str] = {}
    for argument, following in itertools.zip_longest(arguments, arguments[1:], fillvalue=""):
        name, equals, value = argument.lstrip("-").partition("=")
        value = value if equals else following
        if not (argument.startswith("-") and name in _ONE_FILE and value):
            continue
        if files.setdefault(name, value) != value:
            advice = ", or name held-out rows with --test_data or --validation_data"
            raise InputError(
                f"--{name} is given twice: {files[name]} and {value}. Join files with a quoted "
                f"glob, as in --{name}='parts/*.csv'{advice * (name == 'data')}."
            )
