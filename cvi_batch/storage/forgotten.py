"""What `forget` removed from a folder, so that no later run brings it back. A tombstone is a hash, and never a name."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

from cvi_batch.errors import Damaged
from cvi_batch.patients import Columns, Patient, patient_of
from cvi_batch.storage import files
from cvi_batch.storage.hashes import digest
from cvi_batch.storage.migrations import format_1_patient_key

FORMAT_VERSION = 1


def place_of(source: str) -> str:
    """A folder and the manifest at its top are one source."""
    return re.sub(r"(?i)/manifest\.\w+$", "", source)


def patient_tombstone(site: str | None, patient: str, source: str | None = None) -> int:
    """For a folded id: at one site or at any, and in one source or in any."""
    return digest("patient", site, patient, source and place_of(source))


def format_1_tombstones(typed: str, patient: Patient) -> set[int]:
    """Format 1 knew no sites, so these stand for the id at every one."""
    return {digest("patient", key) for key in (format_1_patient_key(typed), patient.id)}


def content_tombstone(sha256: str, name: str | int | None = None) -> int:
    """For these bytes under any name, or under one. Format 1 had the photo's key for that."""
    return digest("content", sha256, name)


@dataclass(frozen=True)
class Forgotten:
    requests: dict[str, list[int]]  # the tombstones that each request to forget has left, by a hash of the request
    _answers: dict[tuple[object, ...], bool] = field(default_factory=dict, compare=False)

    @classmethod
    def at(cls, folder: str) -> Self:
        url = f"{folder}/forgotten.json"
        try:
            return cls(files.read_json(url)["requests"] if files.exists(url) else {})
        except (Damaged, KeyError) as error:
            raise Damaged(f"{files.shown(url)} is damaged. Restore it, or forgotten photos will return.") from error

    def save(self, folder: str) -> None:
        content = {"format_version": FORMAT_VERSION, "requests": self.requests}
        files.write(f"{folder}/forgotten.json", json.dumps(content))

    @cached_property
    def tombstones(self) -> frozenset[int]:
        return frozenset().union(*self.requests.values())

    def has_any(self, hashes: Iterable[int]) -> bool:
        return not self.tombstones.isdisjoint(hashes)

    def has_patient(self, columns: Columns, source: str) -> bool:
        """Of a manifest's row."""
        patient = patient_of(columns) if self.tombstones else None
        if not patient:
            return False
        typed = columns.get("patient", patient.id)
        question = typed, patient.site, source
        if question not in self._answers:  # a patient has many photos
            scopes = (patient.site, None), (patient.site, source), (None, source)
            own = [patient_tombstone(site, patient.id, place) for site, place in scopes]
            self._answers[question] = self.has_any([*own, *format_1_tombstones(typed, patient)])
        return self._answers[question]

    def has_content(self, sha256: str, image: str, key: int) -> bool:
        """After it is read. Another photo that is sent under the same name is not forgotten."""
        return bool(self.tombstones) and self.has_any(content_tombstone(sha256, name) for name in (None, image, key))
