"""The flags that say how to read a data file and which rows to keep."""

import dataclasses
import io
import re
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from shorttext_jax.data.columns import folded
from shorttext_jax.util.errors import InputError
from shorttext_jax.util.settings import check_settings, setting

FORMATS = "huffpost", "arxiv", "amazon_reviews", "amazon_meta", "rotten_tomatoes", "label_studio"
LINE_PER_LABEL = ("rotten_tomatoes",)  # the formats that repeat an id to give it several labels
NAMED_SIGNS = {"space": " ", "tab": "\t", r"\t": "\t", "newline": "\n"}  # that are hard to type


def _flag(default: str | float, description: str) -> Any:
    return dataclasses.field(default=default, metadata={"help": description})


@dataclasses.dataclass(frozen=True)
class DataOptions:
    """How to read a data file. Every field is a flag, and "" means that it was not given.

    An optional column is used if the file has it. It must exist if its flag renames it, and it is
    turned off if its flag is "".
    """

    # What a drawn split keeps together. A run of an earlier release keeps the rule that it had.
    keeps_together: ClassVar[Literal["nothing", "equal texts", "near-copies"]] = "near-copies"

    format: str = _flag("", f"A publisher's own layout: {', '.join(FORMATS)}.")
    encoding: str = _flag("utf-8", "Encoding of text files, such as cp1252 or utf-16.")
    sheet: str = _flag("", "Excel sheet of --data; by default, the first that has the columns.")
    columns: str = _flag("", "Names of the columns of a file with no header, such as label,text.")
    separator: str = _flag("", "Sign between cells, if not , ; | or a tab. `space` for spaces.")
    text_column: str = _flag("text", "Column of short texts.")
    label_column: str = _flag("label", "Column of labels. A row with an empty one is unlabelled.")
    context_column: str = _flag("context", "Column of long descriptions, used in training only.")
    id_column: str = _flag("id", "Column of ids. Rows of one id are merged.")
    split_column: str = _flag("split", "Column that says train, validation or test.")
    taxonomy_column: str = _flag("label_path", "Column of paths such as 'A > B > C'.")
    feature_columns: str = _flag("", "Columns that new rows will have too, such as brand,price.")
    label_separator: str = _flag("", "Splits a label cell into several labels. `space` for spaces.")
    label_columns: str = _flag("", "Several columns of labels, or one of 1 and 0 for each class.")
    multi_label: bool = _flag(False, "Rows may have several labels, or none of the classes.")
    exact_labels: bool = _flag(False, "Take labels as written: Sports and sports are two classes.")
    edge_columns: str = _flag("", "Columns of --edges, if not source,target[,weight].")
    interaction_columns: str = _flag("", "Columns of --interactions, if not id,item[,count].")
    split_seed: int = _flag(0, "Seed of the split into training, validation and test rows.")
    validation_share: float = _flag(0.1, "Share of rows for validation, where the data has none.")
    test_share: float = _flag(0.15, "Share of rows for testing, where there is no split column.")
    learn_from_test: bool = _flag(
        True,
        "A _plus model, once scored, learns from drawn test rows. --test_share turns it off.",
    )
    text_columns: str = _flag("", "Columns that are joined into the text, such as subject,body.")
    path_columns: str = _flag("", "The label as a column for each depth, such as level1,level2.")

    # The `Aliases` of a model's classes, or None. It is an `InitVar` and not a field, so it is no
    # flag and is not saved, but `dataclasses.replace` keeps it.
    if TYPE_CHECKING:  # mypy takes an `InitVar` to be gone after `__post_init__`.
        aliases: Any = None
    else:
        aliases: dataclasses.InitVar = None

    def __post_init__(self, aliases: Any = None) -> None:  # noqa: RUF033
        object.__setattr__(self, "aliases", aliases)
        if self.format not in ("", *FORMATS):
            raise InputError(f"--format={self.format} is unknown. Use one of {', '.join(FORMATS)}.")
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except (LookupError, ValueError):
            raise InputError(
                f"--encoding={self.encoding} is unknown. Use a name such as utf-8 or cp1252."
            ) from None
        if not self.text_column.strip():
            raise InputError("--text_column is empty. Name the column of short texts.")
        if self.text_column == self.label_column:
            raise InputError("--text_column and --label_column must name different columns.")
        for flag in ("edge_columns", "interaction_columns"):
            names = self.listed(flag)
            if names and (len(names) not in (2, 3) or len(set(names) - {""}) < len(names)):
                raise InputError(
                    f"--{flag}={getattr(self, flag)} must be two or three different column names,"
                    " joined by commas."
                )
        if len(set(names := self.listed("label_columns")) - {""}) < max(len(names), 2 * any(names)):
            raise InputError(
                "--label_columns must be two or more different column names, joined by commas. For"
                " one column, use --label_column."
            )
        self._check_lists()
        if set(self.delimiter) & set('"\r\n'):
            raise InputError("--separator cannot hold a quote or a line break.")
        if self.split_seed < 0:
            raise InputError(f"--split_seed={self.split_seed} must not be negative.")
        shares = (self.validation_share, self.test_share)
        if not (min(shares) >= 0 and sum(shares) < 1):
            raise InputError(
                "--validation_share and --test_share must be at least 0 and add up to less than 1."
            )

    def _check_lists(self) -> None:
        for flag in ("feature_columns", "text_columns", "path_columns"):
            names = [*map(folded, self.listed(flag))]
            if len(set(names) - {""}) < len(names):
                raise InputError(f"--{flag} must be different column names, joined by commas.")
        if self.path_columns and self.label_columns:
            raise InputError("--path_columns and --label_columns both name the labels. Keep one.")
        spread = self.listed("label_columns") + self.listed("path_columns")
        texts = [*map(folded, self.listed("text_columns"))]
        if leaking := [name for name in spread or [self.label_column] if folded(name) in texts]:
            raise InputError(
                f"--text_columns names {leaking[0]!r}, which holds the labels. Leave it out."
            )
        names = [*map(folded, self.listed("feature_columns"))]
        answers = self.label_column, self.taxonomy_column, *spread
        if leaking := [name for name in answers if folded(name) in names]:
            raise InputError(
                f"--feature_columns names {leaking[0]!r}, which holds the labels. New rows will not"
                " have it, so leave it out."
            )

    @property
    def delimiter(self) -> str:
        return NAMED_SIGNS.get(self.separator.lower(), self.separator)

    @property
    def label_sign(self) -> str:
        return NAMED_SIGNS.get(self.label_separator.lower(), self.label_separator)

    def listed(self, flag: str) -> list[str]:
        """Returns the names in a flag that holds several, joined by commas."""
        names = getattr(self, flag)
        return [name.strip() for name in names.split(",")] if names else []

    def is_default(self, flag: str) -> bool:
        return getattr(self, flag) == getattr(DataOptions, flag)


@dataclasses.dataclass(frozen=True)
class Subset:
    """Which part of the data to keep. The steps apply in this order and use `--split_seed`."""

    sample_rows: int = setting(0, "Keep this many rows, each in its split. 0 keeps all.", least=0)
    top_classes: int = setting(
        0, "Keep the rows of this many classes, the largest in training. 0 keeps all.", least=0
    )
    fold: str = setting("", "K/N: pool the labelled rows, and test on fold K of N, from 0.")
    labelled_share: float = setting(
        1.0, "Share of the training rows that keep their labels.", above=0, most=1
    )
    labelled_rows: int = setting(
        0, "How many training and validation rows in all keep their labels. 0 is all.", least=0
    )

    def __post_init__(self) -> None:
        check_settings(self)
        if self.top_classes == 1:
            raise InputError("--top_classes must be 0 or at least 2, not 1.")
        match = re.fullmatch(r"(\d+)/(\d+)", self.fold)
        if self.fold and not (match and int(match[1]) < int(match[2]) > 1):
            raise InputError(
                f"--fold must be K/N, with N at least 2 and K below N, not {self.fold!r}: "
                "0/5 tests on the first of five folds. A study's --folds=5 tests on each."
            )

    def flags(self) -> dict[str, str]:
        """Returns the fields that differ from their defaults, as text."""
        given = dataclasses.asdict(self).items()
        return {name: str(value) for name, value in given if value != getattr(Subset, name)}
