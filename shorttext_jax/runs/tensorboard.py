"""Writes a run's history as TensorBoard curves."""

import dataclasses
from pathlib import Path
from typing import Any

from shorttext_jax.runs.run_files import written_in
from shorttext_jax.util.files import writing


@dataclasses.dataclass
class Curves:
    """Writes each new epoch when called. A resumed run starts a new file, with all its epochs."""

    folder: Path
    _written: int = 0
    _writer: Any = None

    def __call__(self, history: list[dict[str, Any]]) -> None:
        import tensorboardX

        with writing(self.folder):
            if self._writer is None:
                for events in written_in(self.folder):
                    events.unlink()
                # The path is absolute, or tensorboardX would take s3://… for a service.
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
