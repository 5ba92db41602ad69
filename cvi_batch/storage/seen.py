"""Which photos and patients a fine-tuned encoder has learned from. They are never tested."""

from typing import NamedTuple

from cvi_batch.patients import Patient
from cvi_batch.storage.hashes import digest
from cvi_batch.storage.migrations import format_1_patient_key


def is_in_share(name: str, share: float) -> bool:
    """Of a patient's id, or a photo's name if it has no patient. It does not depend on who else is there."""
    return digest(name) % 1000 < 1000 * share


def name_hashes(image: str, patient: Patient | None) -> set[str]:
    """With no site, since a store can be given one later."""
    names = [("image", image), ("patient", patient.id)] if patient else [("image", image)]
    return {f"{digest(*name):016x}" for name in names}


class Seen(NamedTuple):
    """Any of the photos may since have been replaced, renamed or removed, so they are known in both ways."""

    contents: list[str]
    names: list[str] | None  # their `name_hashes`. Format 1 noted none

    def names_any(self, photos: list[tuple[str, str, Patient | None]], share: float) -> list[bool]:
        """For each photo's image, its patient as typed, and who that is."""
        if self.names is None:  # they were chosen by this rule
            return [is_in_share(format_1_patient_key(typed) or image, share) for image, typed, _ in photos]
        names = set(self.names)
        return [not names.isdisjoint(name_hashes(image, patient)) for image, _, patient in photos]
