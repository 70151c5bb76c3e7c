"""Serves a page for labelling rows, which learns from each label."""

import contextlib
import functools
import logging
import secrets
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from launch import inputs, listening, train
from launch.cli import Command, Flag, Given
from shorttext_jax.experts.config import PlusConfig
from shorttext_jax.util.errors import InputError

if TYPE_CHECKING:
    from shorttext_jax.labelling.desk import Desk

_SERVER = [
    listening.PORT,
    Flag("host", str, "On any but a loopback address, the page needs a token. [127.0.0.1]"),
    listening.ALLOWED_HOSTS,
]


def label(given: Given) -> None:
    inputs.require_extra("serve", "label", "fastapi", "uvicorn")
    with listening.bound(given) as listener, opened_desk(given) as desk:
        from shorttext_jax.labelling.app import labelling_app

        # A proxy's name lets other machines reach a loopback address too.
        is_private = listener.is_loopback and not listener.allowed
        token = None if is_private else secrets.token_urlsafe(24)
        address = listener.url + (f"?token={token}" if token else "")
        app = labelling_app(desk, listener.host_names(), token)
        said = f"Open {address} to label. Each label is saved in {desk.project.folder} at once."
        listener.run(app, f"{said} Ctrl-C stops.", timeout_graceful_shutdown=2)
    if len(desk.ledger.index.classes) > 1 and not desk.trainer.is_current:
        print("The model has not learnt the last labels yet. Run train, or this command again.")


@contextlib.contextmanager
def opened_desk(given: Given) -> Iterator["Desk"]:
    """Checks the flags against the run, and starts the work behind the page."""
    from shorttext_jax.data.page_labels import PageLabels
    from shorttext_jax.labelling.desk import Desk
    from shorttext_jax.labelling.ledger import Ledger
    from shorttext_jax.labelling.project import Project, page_lock, require_same_run
    from shorttext_jax.runs.input_rows import InputRows

    folder, flags = Path(given["workdir"]), _train_flags(given)
    origin = train.origin_of(flags, folder)
    if not isinstance(config := train.config_of(flags, origin), PlusConfig):
        raise InputError(f"label needs a _plus model, which is the default; not {config.name}.")
    if train.subset_of(flags).flags():
        raise InputError("label works on all the rows. Leave out --sample_rows and the like.")
    options = train.options_of(flags, origin)
    rows = InputRows.read(flags["data"], options, [])
    links = rows.links(**inputs.graph_sources(flags, config))
    # The page shows what the fits would log, and they are many.
    logging.getLogger("shorttext_jax").setLevel(logging.WARNING)
    with page_lock(folder), PageLabels.opened(folder) as store:
        build = functools.partial(train.planned_run, flags, origin)
        project = Project(folder, flags, config, rows, links, origin, store, build)
        ledger = Ledger(project)
        is_stale = len(ledger.index.classes) < 2 or require_same_run(project)
        desk = Desk(project, ledger, is_stale)
        try:
            yield desk
        finally:
            desk.stop()


def _train_flags(given: Given) -> Given:
    """Returns the flags with which the run was trained, and over them the given ones."""
    from shorttext_jax.runs.run_files import FLAGS, recorded_flags

    folder, recorded = Path(given["workdir"]), {}
    if recorded_flags(folder):
        recorded = train.COMMAND.parse([f"--flagfile={folder / FLAGS}", f"--workdir={folder}"])
    own = {flag.name for flag in _SERVER}
    flags = recorded | {name: value for name, value in given.items() if name not in own}
    if not flags.get("data"):
        raise InputError("--data is required. It names the file of rows to label.")
    return flags


COMMAND = Command(
    "label",
    "Serves a page on which to label the rows of --data. It needs no classes and no earlier run.\n"
    "It takes train's flags too, and those of the run in --workdir hold unless others are given.",
    {
        "Server": _SERVER,
        "Run": [
            *(f for f in train.COMMAND.groups["Run"] if f.name not in ("teacher", "tensorboard")),
        ],
        "Reading": inputs.OPTIONS,
        "Model": list(train.MODEL_SETTINGS.values()),
    },
    label,
    folded={"Model": "--helpfull"},
)

if __name__ == "__main__":
    sys.exit(COMMAND.main())
