"""Work off the interface's thread, of which only the latest request counts.

It runs in plain threads. QGIS's task manager now and then drops a task that is added while another
one ends, as a preview is after its check, and that task stays queued for ever.
"""

from __future__ import annotations

import threading
from collections.abc import Callable

from qgis.PyQt.QtCore import QObject, Qt, pyqtSignal, pyqtSlot

from ...algorithms.core.progress import Progress

Work = Callable[[Progress], object]


class _Attempt(threading.Thread):
    def __init__(self, work: Work, ended: Callable[[_Attempt], object]) -> None:
        super().__init__(name="bandfusion-preview")
        self.cancelled = threading.Event()
        self.outcome: object = None
        self._work, self._ended = work, ended

    def run(self) -> None:
        try:
            self.outcome = self._work(Progress(cancelled=self.cancelled.is_set).muted())
        except Exception as error:  # it is shown in the dialog
            self.outcome = error
        self._ended(self)


class Latest(QObject):
    """Runs work in a thread, and emits `done` with its result or `failed` with its error."""

    done = pyqtSignal(object)
    failed = pyqtSignal(object)
    _ended = pyqtSignal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._latest: _Attempt | None = None
        self._unfinished: set[_Attempt] = set()
        self._ended.connect(self._deliver, Qt.ConnectionType.QueuedConnection)

    @property
    def busy(self) -> bool:
        return self._latest is not None

    def start(self, work: Work) -> None:
        self.cancel()
        self._latest = _Attempt(work, self._ended.emit)
        self._unfinished.add(self._latest)
        self._latest.start()

    @pyqtSlot(object)
    def _deliver(self, worker: _Attempt) -> None:
        worker.join()
        self._unfinished.discard(worker)
        if worker is self._latest:
            self._latest = None
            signal = self.failed if isinstance(worker.outcome, Exception) else self.done
            signal.emit(worker.outcome)

    def cancel(self) -> None:
        worker, self._latest = self._latest, None
        if worker is not None:
            worker.cancelled.set()

    def join(self) -> None:
        """Cancels the work, and waits until no thread is left."""
        self.cancel()
        while self._unfinished:
            self._unfinished.pop().join()
