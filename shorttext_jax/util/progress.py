"""Progress bars on standard error."""

import sys
from typing import Any

from tqdm import tqdm


def progress_bar(name: str, total: int, unit: str, **more: Any) -> tqdm:
    # In a log file, every redraw is one more line.
    interval = 0.2 if sys.stderr.isatty() else 30
    return tqdm(
        desc=name, total=total, unit=unit, mininterval=interval, maxinterval=2 * interval, **more
    )
