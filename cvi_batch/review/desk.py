"""The server's worklist, kept as fresh as the folder: after a night, `decide`, `forget` or another server."""

import threading
from collections.abc import Sequence

from cvi_batch.errors import Expected
from cvi_batch.redaction import logger
from cvi_batch.review.deciding import Asked, record
from cvi_batch.review.lists import publish_lists
from cvi_batch.review.opening import open_worklist
from cvi_batch.review.worklist import Worklist
from cvi_batch.storage import files

LOOK_EVERY = 1  # seconds

log = logger(__name__)


class Desk:
    def __init__(self, folder: files.PathLike) -> None:
        self._worklist: Worklist | None = open_worklist(folder)
        self.results = self._worklist.results
        self._changing = threading.Lock()
        self._lists_are_due = threading.Event()
        self._lists_are_due.set()  # the last server may have been killed before it wrote them

    def worklist(self) -> Worklist:
        with self._changing:
            if not self._worklist or self._worklist.is_outdated:
                self._worklist = None  # so that two are never in memory
                self._worklist = self._opened()
            if self._worklist.decisions.last_number() > self._worklist.last_decision:
                with self._worklist.decisions.lock():
                    self._worklist.take_in_decisions()
            return self._worklist

    def decide(self, asked: Sequence[Asked]) -> None:
        record(self.worklist(), asked)
        self._lists_are_due.set()

    def keep_up(self, stop: threading.Event) -> None:
        """On a thread, so that nobody waits for a night to be loaded, or for the lists to be written."""
        last_complaint, is_last = "", False
        while not is_last:
            is_last = stop.wait(LOOK_EVERY)
            try:
                self._write_lists_if_due(self.worklist())
            except (Expected, OSError) as error:
                if str(error) != last_complaint:
                    log.warning("%s", error)
                last_complaint = str(error)

    def _write_lists_if_due(self, worklist: Worklist) -> None:
        if self._lists_are_due.is_set():
            self._lists_are_due.clear()
            is_published = False
            try:
                is_published = publish_lists(worklist)
            finally:
                if not is_published:
                    self._lists_are_due.set()

    def _opened(self) -> Worklist:
        worklist = open_worklist(self.results.url)
        for problem in worklist.problems:
            log.warning("%s", problem)
        return worklist
