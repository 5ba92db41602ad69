"""Remove a photo or a patient from scores and stores, for good."""

from collections.abc import Sequence
from contextlib import ExitStack
from itertools import chain

from cvi_batch.errors import InputError
from cvi_batch.redaction import logger
from cvi_batch.scoring.holders import Holder, Trace, holder_at
from cvi_batch.scoring.requests import Request, in_scope, make_request
from cvi_batch.storage import files
from cvi_batch.storage.forgotten import Forgotten, content_tombstone
from cvi_batch.storage.locks import locked

log = logger(__name__)


@files.storage_errors()
def forget(
    folders: files.PathLike | Sequence[files.PathLike],
    *,
    image: str | None = None,
    patient: str | None = None,
    site: str | None = None,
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
    site
        The patient's site, if several have that id.
    source
        Only in this source. It is needed if several have that image.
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
    request = make_request(image, patient, site, files.url_of(source) if source else None)
    holders = [holder_at(url) for url in dict.fromkeys(files.urls_of(folders))]
    with ExitStack() as locks:
        for holder in holders:
            locks.enter_context(locked(holder.home))
            holder.recover()
        named = [list(in_scope(request, holder, filter(request.names, holder.traces()))) for holder in holders]
        if (undo or not any(named)) and not any(_was_made(request, holder) for holder in holders):
            what = f"request for that {request.noun}" if undo else request.noun
            raise InputError(f"No such {what} is in {', '.join(files.shown(holder.url) for holder in holders)}.")
        if undo:
            for holder in holders:
                _withdraw(request, holder)
            log.info("Later runs will read them again.")
            return 0
        request.check(named)
        everywhere = list(chain(*named))
        removed = sum(_carry_out(request, *pair, everywhere) for pair in zip(holders, named, strict=True))
    log.info("Removed %d photos. The uploads themselves are untouched.", removed)
    return removed


def _was_made(request: Request, holder: Holder) -> bool:
    return not request.all_names.isdisjoint(Forgotten.at(holder.home).requests)


def _withdraw(request: Request, holder: Holder) -> None:
    requests = Forgotten.at(holder.home).requests
    Forgotten({name: left for name, left in requests.items() if name not in request.all_names}).save(holder.home)


def _carry_out(request: Request, holder: Holder, named: list[Trace], everywhere: list[Trace]) -> int:
    """`named` are the rows that the request names in this folder, and `everywhere` those in all of them."""
    requests = Forgotten.at(holder.home).requests
    earlier = set(requests.get(request.name, []))
    keys = {trace.key for trace in named}
    pictures = {trace.picture for trace in everywhere if trace.picture}
    related, nameless = [], set()
    for trace in holder.traces():
        if earlier and trace.picture and content_tombstone(trace.picture) in earlier:  # that request was cut short
            pictures.add(trace.picture)
        if trace.key in keys or trace.picture in pictures:
            related.append(trace)
        elif not trace.patient:
            nameless.add(trace.key)
    photos, mistakes = request.erasure(named, list(in_scope(request, holder, related)), pictures)
    if not photos and not mistakes:
        unknown = f" {len(nameless)} photos there name no patient." if nameless and request.noun == "patient" else ""
        log.warning("Nothing of that %s was found in %s.%s", request.noun, files.shown(holder.url), unknown)

    staying = set(related) - {*photos, *mistakes}
    tombstones = earlier | request.tombstones(holder, named, everywhere) | _tombstones(photos, staying)
    # The tombstones go first: if the rest is cut short, nothing comes back, and the command can be run again.
    Forgotten(requests | {request.name: sorted(tombstones)}).save(holder.home)
    holder.purge([*photos, *mistakes])
    return len({trace.key for trace in photos})


def _tombstones(photos: list[Trace], staying: set[Trace]) -> set[int]:
    shared = {trace.picture for trace in photos if trace.picture} & {trace.sha256 for trace in staying}
    if shared:
        log.warning(
            "Other rows hold identical files, and stay. Look for these in sha256: %s", ", ".join(sorted(shared))
        )
    tombstones = {trace.stamp for trace in photos if trace.stamp}  # so that an unchanged file is not even read
    for trace in photos:
        if trace.picture in shared:
            tombstones.add(content_tombstone(trace.sha256, trace.key))
        elif trace.picture:
            tombstones.add(content_tombstone(trace.sha256))
        elif trace.sha256 or not trace.patient:  # in whichever source, for as long as it shows no more than it did
            tombstones.add(content_tombstone(trace.sha256, trace.image))
    return tombstones
