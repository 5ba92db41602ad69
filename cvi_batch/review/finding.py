"""Which leg or photo a row of a table of decisions means, and what it asks for."""

from collections import defaultdict
from dataclasses import replace
from unicodedata import normalize

import pyarrow as pa

from cvi_batch.dates import Order, is_blank, read_date
from cvi_batch.errors import InputError
from cvi_batch.patients import folded, patient_heading, patient_of, side_of, site_heading, taken_in
from cvi_batch.review.deciding import Asked, grade_named, grades_of
from cvi_batch.review.worklist import Worklist
from cvi_batch.sources.columns import FLAGS, NO_LABEL, Record
from cvi_batch.sources.enclosed import composed
from cvi_batch.storage.hashes import photo_key
from cvi_batch.storage.results import Row
from cvi_batch.storage.spreadsheet import readings_of

DONE = FLAGS | dict.fromkeys(("done", "closed", "ok", "✓", "✔", "ja", "wahr", "oui", "vrai", "si", "sí"), True)
DONE |= dict.fromkeys(("open", "reopen", "reopened", "nein", "falsch", "non", "faux"), False)


class Finder:
    """Nothing is guessed: a decision on the wrong leg could close an ulcer unread."""

    def __init__(self, worklist: Worklist, records: list[Record]) -> None:
        self.grades = grades_of(worklist)
        self.legs: dict[str, list[Row]] = defaultdict(list)  # by id
        self.photos: dict[str, list[Row]] = defaultdict(list)  # by image
        self.said: dict[tuple[object, ...], bool] = {}  # under `done`, of each leg or visit
        ids = [_spelt(patient.id) for patient in map(patient_of, records) if patient]
        query = """SELECT leg, named_at AS place, latest, is_open FROM names JOIN legs USING (leg)
            WHERE id IN (SELECT short_hash(unnest(?::TEXT[])))"""
        legs = worklist.table(query, [spelling for spellings in ids for spelling in spellings])
        labels = worklist.texts(legs["latest"], ["label"])["label"]
        for leg in _with_texts(worklist, legs.append_column("model_label", labels)):
            self.legs[leg["patient"]].append(leg)
        images = [spelling for row in records if row.get("image") for spelling in _spelt(row["image"])]
        named = pa.table({"place": worklist.places_of("image", images)})
        query = """SELECT leg, seen.place, day, seen.last_run FROM named JOIN seen USING (place)
            JOIN photos USING (leg, content) WHERE leg IN (SELECT leg FROM legs) AND photos.stands"""
        for photo in _with_texts(worklist, worklist.table(query, named=named)):
            self.photos[photo["image"]].append(photo | {"model_label": photo["label"]})

    def asked_in(self, row: Record, order: Order | None) -> list[Asked]:
        """None if the row decides nothing."""
        done, label, taken = folded(row.get("done", "")), row.get("label", ""), taken_in(row)
        if done not in DONE and done not in NO_LABEL:
            raise InputError(f"'{row['done']}' under 'done' is neither yes nor no")
        day = read_date(taken).day(order)
        if not day and not is_blank(taken):
            raise InputError(f"'{taken}' is no date")
        grade = None if label.lower() in NO_LABEL else grade_named(label, self.grades)
        wanted = Asked(0, DONE.get(done), grade, row.get("note") or None, row.get("by") or None)
        if wanted.is_empty:
            return []
        is_our_list_of_legs = "previous_label" in row
        if row.get("image") and not (is_our_list_of_legs and patient_of(row)):
            found = self._photo(row)
            wanted = replace(wanted, leg=found["leg"], day=found["day"], content=found["content"])
        else:
            found = self._leg(row)
            wanted = replace(wanted, leg=found["leg"], until=day)
            if wanted.done is False and found["is_open"]:  # "not yet" is no decision
                wanted = replace(wanted, done=None)
        if done in DONE and self.said.setdefault((wanted.leg, wanted.day, day), DONE[done]) != DONE[done]:
            raise InputError("an earlier row says the opposite under 'done'")
        if "urgency" in row and grade == found["model_label"]:  # a copy of our own list, with the model's grade in it
            wanted = replace(wanted, label=None)
        return [] if wanted.is_empty else [wanted]

    def _leg(self, row: Record) -> Row:
        patient, side = patient_of(row), side_of(row)
        if not patient:
            raise InputError("it names neither a patient nor an image")
        typed = row[patient_heading(tuple(row))]
        legs = [leg for id in _spelt(patient.id) for leg in self.legs[id] if _is_at_site(leg, row)]
        if not legs:
            raise InputError(f"there is no patient '{typed}'" + (f" at '{patient.site}'" if patient.site else ""))
        if len(sites := sorted({leg["site"] for leg in legs})) > 1:
            raise InputError(f"several sites have a patient '{typed}'. Add a 'site' column: {', '.join(sites)}")
        same_side = [leg for leg in legs if leg["side"] == side] or ([] if side else legs)
        if len(same_side) != 1:
            sides = " and ".join(sorted(f"'{leg['side']}'" for leg in legs))
            raise InputError(f"patient '{typed}' has the side {sides}, and this row has '{side}'")
        return same_side[0]

    def _photo(self, row: Record) -> Row:
        """Of the photos that one file has held, the newest."""
        patient, side = patient_of(row), side_of(row)
        photos = [photo for image in _spelt(row["image"]) for photo in self.photos[image] if _is_at_site(photo, row)]
        if patient:
            photos = [photo for photo in photos if photo["patient"] in _spelt(patient.id)]
        if side:
            photos = [photo for photo in photos if photo["side"] in (side, "")]
        if row.get("source"):
            photos = [photo for photo in photos if photo["key"] == photo_key(row["source"], photo["image"])]
        if not photos:
            raise InputError(f"there is no image '{row['image']}'" + (" of that leg" if patient or side else ""))
        newest = {photo["key"]: photo for photo in sorted(photos, key=lambda photo: photo["last_run"])}
        if len({(photo["leg"], photo["content"]) for photo in newest.values()}) > 1:
            raise InputError(f"several photos are called '{row['image']}'. Add a 'source' or a 'patient' column")
        return next(iter(newest.values()))


def _is_at_site(sighting: Row, row: Record) -> bool:
    """An empty cell means any site, unless the table is a copy of ours, where it means none."""
    site = folded(row.get(site_heading(tuple(row)), ""))
    return sighting["site"] == site if site or "previous_label" in row else True


def _spelt(cell: str) -> set[str]:
    """In either Unicode form."""
    return {form for text in readings_of(cell) for form in (text, composed(text), normalize("NFD", text))}


def _with_texts(worklist: Worklist, table: pa.Table) -> list[Row]:
    texts = worklist.texts(table["place"]).to_pylist()
    return [text | row for text, row in zip(texts, table.to_pylist(), strict=True)]
