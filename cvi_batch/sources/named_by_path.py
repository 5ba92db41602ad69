"""Give listed photos the patient, side and day that their paths name. A manifest's cells come first."""

from collections.abc import Iterator
from dataclasses import replace

from cvi_batch.dates import read_date
from cvi_batch.patients import patient_of, side_of, taken_in
from cvi_batch.sources.archives import is_archive
from cvi_batch.sources.date_columns import DateColumn
from cvi_batch.sources.enclosed import archive_of
from cvi_batch.sources.entries import Entry, Notice, Problem, Source, Tar
from cvi_batch.sources.items import Item
from cvi_batch.sources.patterns import Fields, Pattern

GIVEN_BY_A_MANIFEST = {"patient": patient_of, "side": side_of, "taken": taken_in}


def named_by_path(entries: Iterator[Entry], pattern: Pattern, source: Source) -> Iterator[Entry]:
    """A photo whose date can be read two ways waits until the end, since any other may settle it."""
    dates = DateColumn(f"the paths in {source.name}", source.dates)
    waiting: list[tuple[Item, str]] = []
    fitted, misfits, first_misfit = 0, 0, ""
    for entry in entries:
        if isinstance(entry, Tar):
            yield Tar(entry.archive, named_by_path(entry.entries, pattern, source))
        elif not isinstance(entry, Item) or is_archive(entry.image):
            yield entry
        elif (fields := _fields_of(entry, pattern)) is None:
            misfits += not entry.patient
            first_misfit = first_misfit or ("" if entry.patient else entry.image)
            yield entry
        else:
            fitted += 1
            item = replace(entry, columns=tuple((dict(entry.columns) | fields).items()))
            taken = fields.get("taken", "")
            dates.add(taken, item.image)
            if read_date(taken).is_ambiguous:
                waiting.append((item, taken))
            else:
                yield dates.dated(item, taken) if taken else item
    dates.check()
    yield from (dates.dated(item, taken) for item, taken in waiting)
    yield from dates.problems()
    if misfits:
        message = f"{misfits} photos, such as {first_misfit}, do not fit '{pattern.text}' in just one way."
        yield (Notice if fitted else Problem)(f"{message} They are listed with no patient.")


def _fields_of(item: Item, pattern: Pattern) -> Fields | None:
    """Those that its manifest's row leaves empty. A photo in an archive fits with the archive's name, or without."""
    columns = dict(item.columns)
    path = columns.get("path", "").replace("\\", "/").removeprefix("./")
    for candidate in (item.image, item.image.removeprefix(f"{archive_of(item.image)}/"), path):
        if (fields := pattern.fields_of(candidate)) is not None:
            return {name: text for name, text in fields.items() if not _is_given(name, columns)}
    return None


def _is_given(name: str, columns: Fields) -> bool:
    return bool(columns and (columns.get(name) or (name in GIVEN_BY_A_MANIFEST and GIVEN_BY_A_MANIFEST[name](columns))))
