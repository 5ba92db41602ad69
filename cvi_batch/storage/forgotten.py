"""Hashes of what `forget` removed from a folder, so that no later run brings it back. It holds no name."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from cvi_batch.errors import InputError
from cvi_batch.sources.items import digest
from cvi_batch.storage import files


def patient_mark(patient: str) -> int:
    return digest("patient", patient.strip().casefold())


def content_mark(sha256: str, key: int | None = None) -> int:
    """These bytes under one name, or under any."""
    return digest("content", sha256, key)


@dataclass(frozen=True)
class Forgotten:
    requests: dict[str, list[int]]  # the marks that each request to forget has left

    @classmethod
    def at(cls, folder: str) -> Self:
        url = f"{folder}/forgotten.json"
        try:
            return cls(json.loads(files.read(url))["requests"] if files.exists(url) else {})
        except (ValueError, KeyError) as error:
            raise InputError(f"{files.shown(url)} is damaged. Restore it, or forgotten photos will return.") from error

    def save(self, folder: str) -> None:
        files.write(f"{folder}/forgotten.json", json.dumps({"format_version": 1, "requests": self.requests}))

    @cached_property
    def marks(self) -> frozenset[int]:
        return frozenset(mark for marks in self.requests.values() for mark in marks)

    def covers(self, patient: str, marks: Iterable[int] = ()) -> bool:
        """Before the photo is read: by its patient, key or stamp."""
        return bool(self.marks) and not self.marks.isdisjoint([patient_mark(patient), *marks])

    def holds(self, key: int, sha256: str) -> bool:
        """After it is read. Another photo sent under the same name is not held."""
        return bool(sha256) and not self.marks.isdisjoint([content_mark(sha256), content_mark(sha256, key)])
