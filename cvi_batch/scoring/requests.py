"""A request to forget -> the rows that it means, and no others."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cvi_batch.clinical import Reason
from cvi_batch.errors import InputError
from cvi_batch.patients import Patient, folded
from cvi_batch.scoring.holders import Holder, Trace
from cvi_batch.sources.enclosed import composed
from cvi_batch.storage import files
from cvi_batch.storage.forgotten import content_tombstone, format_1_tombstones, patient_tombstone, place_of
from cvi_batch.storage.hashes import digest


class Erasure(NamedTuple):
    photos: list[Trace]  # the rows of photos that are never to be read again
    mistakes: list[Trace]  # rows that named the patient for a photo that is someone else's now


@dataclass(frozen=True)
class PatientRequest:
    typed: str
    site: str | None  # folded. None is whichever one has this id
    source: str | None
    noun = "patient"

    @property
    def name(self) -> str:
        """What it is filed under."""
        source = self.source and files.shown(self.source)
        return f"{patient_tombstone(self.site, folded(self.typed), source):016x}"

    @property
    def all_names(self) -> set[str]:
        """With any that an earlier release filed it under."""
        earlier = format_1_tombstones(self.typed, Patient("", folded(self.typed)))
        return {self.name, *(f"{tombstone:016x}" for tombstone in earlier)}

    def names(self, trace: Trace) -> bool:
        if not trace.patient:
            return False
        return trace.patient.id == folded(self.typed) and self.site in (None, trace.patient.site)

    def check(self, named: Sequence[list[Trace]]) -> None:
        """`named` has the rows of each folder. A folder without sites may be of any one."""
        for sites in (*map(_sites, named), set().union(*map(_sites, named)) - {""}):
            if len(sites) > 1:
                choices = ", ".join(f"'{site}'" for site in sorted(sites))
                raise InputError(f"Several sites have a patient with that id. Choose one with --site: {choices}.")

    def erasure(self, named: list[Trace], related: list[Trace], pictures: set[str]) -> Erasure:
        """A photo is the patient's whom its newest row names. If none names anyone, its bytes or its name decide."""
        rows_of: dict[tuple[int, str], list[Trace]] = defaultdict(list)
        for trace in sorted(related, key=lambda trace: trace.run_id):
            rows_of[trace.key, trace.sha256].append(trace)
        others_keys = {trace.key for trace in related if trace.patient and not self.names(trace)}
        own_keys = {trace.key for trace in named} - others_keys
        erasure = Erasure([], [])
        for (key, sha256), rows in rows_of.items():
            newest = next((trace for trace in reversed(rows) if trace.patient), None)
            is_theirs = self.names(newest) if newest else key in own_keys or sha256 in pictures
            if is_theirs:
                erasure.photos.extend(rows)
            else:
                erasure.mistakes.extend(filter(self.names, rows))
        return erasure

    def tombstones(self, holder: Holder, named: list[Trace], everywhere: list[Trace]) -> set[int]:
        """Those that keep out the patient's new photos."""
        patient, source = folded(self.typed), self.source and holder.name_of(self.source)
        sites = {self.site} if self.site is not None else _sites(named) or {"", *_sites(everywhere)}
        # A source that has no site today may be given one when a second clinic joins.
        siteless = {trace.source for trace in named if trace.patient and not trace.patient.site}
        at_sites = {patient_tombstone(site, patient, source) for site in sites}
        return at_sites | {patient_tombstone(None, patient, name) for name in siteless}


@dataclass(frozen=True)
class ImageRequest:
    image: str
    source: str | None
    noun = "image"

    @property
    def name(self) -> str:
        return f"{digest(self.source and files.shown(self.source), self.image):016x}"

    @property
    def all_names(self) -> set[str]:
        return {self.name}

    def names(self, trace: Trace) -> bool:
        as_in_csv = f"'{trace.image}"  # a name that looks like a formula is shown there with an apostrophe
        return composed(files.shown(self.image)) in (composed(trace.image), composed(as_in_csv))

    def check(self, named: Sequence[list[Trace]]) -> None:
        for traces in named:
            if len(sources := sorted({trace.source for trace in traces})) > 1:
                raise InputError(f"That image is in several sources. Choose one with --source: {', '.join(sources)}.")

    def erasure(self, named: list[Trace], related: list[Trace], pictures: set[str]) -> Erasure:
        """Another folder may have it under another name, as a store does that goes by a manifest's ids."""
        return Erasure(named or [trace for trace in related if trace.picture in pictures], [])

    def tombstones(self, holder: Holder, named: list[Trace], everywhere: list[Trace]) -> set[int]:
        """A file that has yet to come is known by its key alone."""
        ever_read = {trace.key for trace in named if trace.sha256}
        awaited = {trace.key for trace in named if trace.reason == Reason.UNREADABLE} - ever_read
        never_read = {content_tombstone("", trace.image) for trace in named if not trace.sha256}
        return never_read | awaited


type Request = PatientRequest | ImageRequest


def make_request(image: str | None, patient: str | None, site: str | None, source: str | None) -> Request:
    names_a_patient = bool(folded(patient or ""))
    if image and not names_a_patient and site is None:
        return ImageRequest(image, source)
    if patient and names_a_patient and not image:
        return PatientRequest(patient, site and folded(site), source)
    raise InputError("Name either an image or a patient. Only a patient has a site.")


def in_scope(request: Request, holder: Holder, traces: Iterable[Trace]) -> Iterable[Trace]:
    if not request.source:
        return traces
    place = place_of(holder.name_of(request.source))
    return (trace for trace in traces if place_of(trace.source) == place)


def _sites(traces: list[Trace]) -> set[str]:
    return {trace.patient.site for trace in traces if trace.patient}
