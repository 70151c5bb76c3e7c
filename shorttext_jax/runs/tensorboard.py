"""A run's history as TensorBoard curves."""

import dataclasses
from pathlib import Path
from typing import Any

from shorttext_jax.runs.run_files import written_in
from shorttext_jax.util.files import writing


@dataclasses.dataclass
class Curves:
    """A resume writes the whole history anew, so that no epoch is drawn twice."""

    folder: Path
    _written: int = 0
    _writer: Any = None

    def __call__(self, history: list[dict[str, Any]]) -> None:
        import tensorboardX

        with writing(self.folder):
            if self._writer is None:
                for events in written_in(self.folder):
                    events.unlink()
                # Absolute, since tensorboardX would take a name such as s3://… for a service.
                self._writer = tensorboardX.SummaryWriter(str(self.folder.absolute()))
            for record in history[self._written :]:
                for name in sorted(record.keys() - {"stage", "epoch", "devices"}):
                    tag = f"{record['stage']}/{name}"
                    self._writer.add_scalar(tag, record[name], record["epoch"])
            self._writer.flush()
        self._written = len(history)

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()
