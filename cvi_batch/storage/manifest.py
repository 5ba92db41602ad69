"""A manifest: a table with a row for each photo."""

import csv
import io
import posixpath

from cvi_batch.errors import InputError
from cvi_batch.storage import files
from cvi_batch.storage.folders import file_at
from cvi_batch.storage.items import Item


def read_manifest(url: str) -> list[Item]:
    reader = csv.DictReader(io.StringIO(files.read(url).decode("utf-8-sig")), restval="")
    if "path" not in (reader.fieldnames or ()):
        raise InputError(f"{url} has no 'path' column.")
    folder = posixpath.dirname(url)
    items: dict[str, Item] = {}
    for row in reader:
        image = row.get("id") or row["path"]
        if image in items:
            raise InputError(f"{url}, row {reader.line_num}: '{image}' is listed twice.")
        items[image] = Item(
            image,
            file_at(posixpath.join(folder, row["path"])),
            row.get("label", ""),
            row.get("patient", ""),
            file_at(posixpath.join(folder, row["mask"])) if row.get("mask") else None,
            columns=tuple(row.items()),
        )
    return list(items.values())
