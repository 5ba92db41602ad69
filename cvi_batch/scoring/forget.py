"""Remove a photo or a patient from scores and stores, for good."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from cvi_batch.clinical import patient_key
from cvi_batch.errors import InputError
from cvi_batch.scoring.holders import Holder, Trace, holder_at
from cvi_batch.storage import files
from cvi_batch.storage.forgotten import Forgotten, content_tombstone, patient_tombstone, patient_tombstones
from cvi_batch.storage.hashes import digest
from cvi_batch.storage.locks import locked

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PatientRequest:
    patient: str
    noun = "patient"

    @property
    def name(self) -> str:
        """What it is filed under."""
        return f"{patient_tombstone(self.patient):016x}"

    @property
    def all_names(self) -> set[str]:
        """With any that an earlier release filed it under."""
        return {f"{tombstone:016x}" for tombstone in patient_tombstones(self.patient)}

    @property
    def tombstones(self) -> set[int]:
        return {patient_tombstone(self.patient)}

    def covers(self, trace: Trace) -> bool:
        return patient_key(trace.patient) == patient_key(self.patient)


@dataclass(frozen=True)
class ImageRequest:
    image: str
    source: str | None
    noun = "image"

    @property
    def name(self) -> str:
        return f"{digest(self.source, self.image):016x}"

    @property
    def all_names(self) -> set[str]:
        return {self.name}

    @property
    def tombstones(self) -> set[int]:
        return set()

    def covers(self, trace: Trace) -> bool:
        as_in_csv = f"'{trace.image}"  # a name that looks like a formula is shown there with an apostrophe
        return self.image in (trace.image, as_in_csv) and self.source in (None, trace.source)


Request = PatientRequest | ImageRequest


@files.storage_errors()
def forget(
    folders: files.PathLike | Sequence[files.PathLike],
    *,
    image: str | None = None,
    patient: str | None = None,
    source: files.PathLike | None = None,
    undo: bool = False,
) -> int:
    """Remove a photo, or all of a patient's. Later runs pass over them, and over any new photo of that patient.

    Parameters
    ----------
    folders
        Folders of scores, and stores.
    image, patient
        One of the two: a photo as the `image` column names it, or a patient as the manifest does.
    source
        The photo's source, if several have that image.
    undo
        Withdraw the same request, so that later runs read the photos again.

    Returns
    -------
    How many photos were removed, counted once for each folder.

    Examples
    --------
    >>> run = cvi_batch.score("drawn/imagedata/1", "scores", model="model.safetensors", scheduler="sync")
    >>> cvi_batch.forget("scores", image="drawn-0000.png")
    1
    """
    request = _request(image, patient, source)
    urls = list(dict.fromkeys(files.urls_of(folders)))
    holders = [holder_at(url) for url in urls]
    removed = 0
    with ExitStack() as locks:
        for holder in holders:
            locks.enter_context(locked(holder.home))
        found = [list(filter(request.covers, holder.traces())) for holder in holders]
        if not any(found) and not any(_was_made(request, holder) for holder in holders):
            raise InputError(f"No such {request.noun} is in {', '.join(map(files.shown, urls))}.")
        if isinstance(request, ImageRequest):
            _check_one_source_each(found)
        for holder, traces in zip(holders, found, strict=True):
            if undo:
                _withdraw(request, holder)
            else:
                removed += _carry_out(request, holder, traces)
    if undo:
        log.info("Later runs will read them again.")
    else:
        log.info("Removed %d photos. The uploads themselves are untouched.", removed)
    return removed


def _request(image: str | None, patient: str | None, source: files.PathLike | None) -> Request:
    names_a_patient = bool(patient_key(patient or ""))
    if image and not names_a_patient:
        return ImageRequest(image, files.shown(files.url_of(source)) if source else None)
    if patient and names_a_patient and not image:
        return PatientRequest(patient)
    raise InputError("Name either an image or a patient.")


def _was_made(request: Request, holder: Holder) -> bool:
    return not request.all_names.isdisjoint(Forgotten.at(holder.home).requests)


def _check_one_source_each(found: list[list[Trace]]) -> None:
    for traces in found:
        sources = sorted({trace.source for trace in traces})
        if len(sources) > 1:
            raise InputError(f"That image is in several sources. Choose one with --source: {', '.join(sources)}.")


def _withdraw(request: Request, holder: Holder) -> None:
    requests = Forgotten.at(holder.home).requests
    Forgotten({name: left for name, left in requests.items() if name not in request.all_names}).save(holder.home)


def _carry_out(request: Request, holder: Holder, traces: list[Trace]) -> int:
    requests = Forgotten.at(holder.home).requests
    tombstones = {*requests.get(request.name, []), *request.tombstones, *_tombstones(holder, traces)}
    # The tombstones go first: if the rest is cut short, nothing comes back, and the command can be run again.
    Forgotten(requests | {request.name: sorted(tombstones)}).save(holder.home)
    keys = {trace.key for trace in traces}
    holder.purge(keys)
    return len(keys)


def _tombstones(holder: Holder, traces: list[Trace]) -> set[int]:
    keys = {trace.key for trace in traces}
    pictures = {trace.sha256 for trace in traces if trace.is_picture}
    shared = {other.sha256 for other in holder.traces() if other.sha256 in pictures and other.key not in keys}
    if shared:
        log.warning(
            "Other rows hold identical files, and stay. Look for these in sha256: %s", ", ".join(sorted(shared))
        )
    under_any_name = {content_tombstone(sha256) for sha256 in pictures - shared}
    under_own_name = {content_tombstone(trace.sha256, trace.key) for trace in traces if trace.sha256}
    unchanged_files = {trace.stamp for trace in traces if trace.stamp}
    never_read = keys - {trace.key for trace in traces if trace.sha256}  # so they are known by name alone
    return under_any_name | under_own_name | unchanged_files | never_read
