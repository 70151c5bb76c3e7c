"""Progress bars on standard error."""

import logging
import sys
from typing import Any

from tqdm import tqdm

LONG_SECONDS = 10


def progress_bar(name: str, total: int, unit: str, **more: Any) -> tqdm:
    # In a log file, every redraw is one more line.
    interval = 0.2 if sys.stderr.isatty() else 30
    return tqdm(
        desc=name, total=total, unit=unit, mininterval=interval, maxinterval=2 * interval, **more
    )


def counting(name: str, rows: int) -> tqdm:
    """Returns a bar that shows only once the work has taken long, and only if messages show."""
    is_quiet = not logging.getLogger(__name__).isEnabledFor(logging.INFO)
    return progress_bar(name, rows, "row", delay=LONG_SECONDS, disable=is_quiet)
