"""What `forget` removed from a folder, so that no later run brings it back. A tombstone is a hash, and never a name."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from cvi_batch.clinical import patient_key
from cvi_batch.errors import InputError
from cvi_batch.storage import files
from cvi_batch.storage.hashes import digest
from cvi_batch.storage.migrations import format_1_patient_key

FORMAT_VERSION = 1


def patient_tombstone(patient: str) -> int:
    return digest("patient", patient_key(patient))


def patient_tombstones(patient: str) -> set[int]:
    """All that may stand for this patient, from this release or an earlier one."""
    return {digest("patient", key) for key in {patient_key(patient), format_1_patient_key(patient)}}


def content_tombstone(sha256: str, key: int | None = None) -> int:
    """For these bytes under one photo's key, or under any."""
    return digest("content", sha256, key)


@dataclass(frozen=True)
class Forgotten:
    requests: dict[str, list[int]]  # the tombstones that each request to forget has left, by a hash of the request

    @classmethod
    def at(cls, folder: str) -> Self:
        url = f"{folder}/forgotten.json"
        try:
            return cls(json.loads(files.read(url))["requests"] if files.exists(url) else {})
        except (ValueError, KeyError) as error:
            raise InputError(f"{files.shown(url)} is damaged. Restore it, or forgotten photos will return.") from error

    def save(self, folder: str) -> None:
        content = {"format_version": FORMAT_VERSION, "requests": self.requests}
        files.write(f"{folder}/forgotten.json", json.dumps(content))

    @cached_property
    def tombstones(self) -> frozenset[int]:
        return frozenset().union(*self.requests.values())

    def has_listed(self, patient: str, hashes: Iterable[int]) -> bool:
        """Before the photo is read: by its patient, or by its key or stamp."""
        return bool(self.tombstones) and not self.tombstones.isdisjoint([*patient_tombstones(patient), *hashes])

    def has_content(self, key: int, sha256: str) -> bool:
        """After it is read. Another photo that is sent under the same name is not forgotten."""
        return bool(sha256) and not self.tombstones.isdisjoint(
            [content_tombstone(sha256), content_tombstone(sha256, key)]
        )
