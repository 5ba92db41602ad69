"""What the last nights came to, and what is still owed of them. It names no patient and no photo."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum
from itertools import takewhile
from secrets import token_hex
from typing import Self

from cvi_batch.errors import Damaged
from cvi_batch.storage import files
from cvi_batch.storage.parquet import FORMAT_VERSION
from cvi_batch.storage.results import Results, run_number

KEPT = 400  # runs
ONE_NIGHT = timedelta(hours=12)  # runs that began so soon before the last one are of its night


class Outcome(StrEnum):
    RUNNING = "running"  # or killed
    COMPLETE = "complete"
    INCOMPLETE = "incomplete"  # it published, and has a problem or a failed photo
    FAILED = "failed"


@dataclass
class Night:
    """One run."""

    source: int  # a hash, since a source may be named for a patient
    site: str
    started: str
    name: str = field(default_factory=lambda: token_hex(4))
    outcome: str = Outcome.RUNNING
    run_id: str = ""  # once it has published
    finished: str = ""
    since: int = 0  # its new photos are those of the runs after this one, so a killed run's are among them
    new: dict[str, int] = field(default_factory=dict)  # by urgency
    raised_to_ulcer: int = 0  # photos that are not new
    from_forgotten_patients: int = 0
    problems: int = 0
    warnings: int = 0
    owes_csv: bool = False
    owes_message: list[str] = field(default_factory=list)  # a hash of each address

    @property
    def went_wrong(self) -> bool:
        return self.outcome != Outcome.COMPLETE


@dataclass
class Journal:
    announced: int  # the last run whose photos have been reported as new
    nights: list[Night] = field(default_factory=list)
    noticed: list[int] = field(default_factory=list)  # hashes of the photos that forgotten patients have sent since

    @classmethod
    def at(cls, results: Results) -> Self:
        """Without one, all up to the last `run.json` counts as reported."""
        with suppress(FileNotFoundError, Damaged, KeyError, TypeError):
            saved = files.read_json(f"{results.worklist_folder}/nights.json")
            return cls(saved["announced"], [Night(**night) for night in saved["nights"]], saved["noticed"])
        return cls(run_number(results.last_run().get("run_id") or ""))

    def save(self, results: Results) -> None:
        self.nights = self.nights[-KEPT:]
        content = {"format_version": FORMAT_VERSION} | asdict(self)
        files.write(f"{results.worklist_folder}/nights.json", json.dumps(content))

    @property
    def published(self) -> list[Night]:
        return [night for night in self.nights if night.run_id]

    def last_night(self) -> list[Night]:
        """The last run of each source that had one in the last night."""
        return list({night.source: night for night in _of_one_night(self.nights)}.values())

    def new_after(self) -> int:
        """The photos of later runs are tagged as new. No order and no urgency goes by this."""
        return min((night.since for night in _of_one_night(self.published)), default=self.announced)


def _of_one_night(nights: list[Night]) -> list[Night]:
    def is_of_the_last(night: Night) -> bool:
        return abs(datetime.fromisoformat(nights[-1].started) - datetime.fromisoformat(night.started)) < ONE_NIGHT

    return list(takewhile(is_of_the_last, reversed(nights)))[::-1]
