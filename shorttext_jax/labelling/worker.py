"""A thread that does one job again whenever it is told that there is more to do."""

import logging
import threading
from collections.abc import Callable

from shorttext_jax.util.errors import InputError, collected_warnings

_log = logging.getLogger(__name__)

_LAST_TURN_SECONDS = 20


class Worker:
    """Many calls of `wake` during one turn of the job lead to one more turn."""

    def __init__(self, job: Callable[[], None]) -> None:
        self._job, self._changed = job, threading.Condition()
        self._is_wanted = self._is_working = self._has_stopped = False
        self.problem = ""  # Why the latest turn failed, if it did.
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    @property
    def is_busy(self) -> bool:
        return self._is_wanted or self._is_working

    def wake(self) -> None:
        with self._changed:
            self._is_wanted = True
            self._changed.notify_all()

    def wait(self) -> None:
        """Returns once there is nothing left to do."""
        with self._changed:
            self._changed.wait_for(lambda: self._has_stopped or not self.is_busy)

    def stop(self) -> None:
        """Starts no other turn, and waits a while for the present one to end."""
        with self._changed:
            self._has_stopped = True
            self._changed.notify_all()
        self._thread.join(_LAST_TURN_SECONDS)

    def _run(self) -> None:
        while True:
            with self._changed:
                self._is_working = False
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._is_wanted or self._has_stopped)
                if self._has_stopped:
                    return
                self._is_working, self._is_wanted = True, False
            try:
                with collected_warnings():
                    self._job()
                self.problem = ""
            except InputError as error:
                self.problem = str(error)
            except Exception:  # Labelling must go on without the model.
                _log.exception("A job behind the page failed")
                self.problem = "A job behind the page failed. The terminal says why."
