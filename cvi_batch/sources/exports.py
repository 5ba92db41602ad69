"""Patch labels from annotation tools: Label Studio's JSON, COCO (as CVAT exports it), or a folder of PNG masks."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from cvi_batch.errors import InputError, problems_in
from cvi_batch.sources.annotations import PaintedMask
from cvi_batch.sources.entries import Source
from cvi_batch.sources.folders import walk
from cvi_batch.sources.items import Item, Rater
from cvi_batch.sources.shapes import read_coco, read_label_studio
from cvi_batch.storage import files


def with_annotations(items: Sequence[Item], exports: Sequence[files.PathLike]) -> list[Item]:
    """Each export, and each annotator within one, is a rater."""
    items = list(items)
    index = _PhotoIndex(items if exports else ())
    for url in map(files.url_of, exports):
        problems: list[str] = []
        try:
            for name, rater in _read(url, problems):
                matches = index.matches(name)
                if len(matches) == 1:
                    place = matches.pop()
                    items[place] = replace(items[place], raters=(*items[place].raters, rater))
                else:
                    problems.append(f"'{name}' matches {len(matches)} photos of the source")
        except (KeyError, TypeError, ValueError, AttributeError, IndexError) as error:
            raise InputError(f"{files.shown(url)} is not a Label Studio or COCO export: {error!r}.") from error
        if problems:
            raise problems_in(files.shown(url), list(dict.fromkeys(problems)))
    return items


def _read(url: str, problems: list[str]) -> Iterator[tuple[str, Rater]]:
    """Each annotated photo's name, as the export has it, with a rater."""
    kind = files.kind(url)
    if not kind:
        raise InputError(f"The annotations {files.shown(url)} do not exist.")
    if kind == "directory":
        return ((entry.image, PaintedMask(entry.file)) for entry in walk(Source(url)) if isinstance(entry, Item))
    export = json.loads(files.read(url))
    return read_label_studio(export, problems) if isinstance(export, list) else read_coco(export, problems)


class _PhotoIndex:
    """Tools keep a photo's name, but seldom all of its path."""

    def __init__(self, items: Sequence[Item]) -> None:
        self.by_stem: dict[str, list[tuple[int, list[str]]]] = defaultdict(list)
        for place, item in enumerate(items):
            for path in {item.image, dict(item.columns).get("path", item.image)}:
                stem, folders = _stem_and_folders(path)
                self.by_stem[stem].append((place, folders))

    def matches(self, path: str) -> set[int]:
        """The places of the photos of this name that share the most folders with it."""
        stem, folders = _stem_and_folders(path)
        without_prefix = re.sub(r"^[0-9a-f]{8}-", "", stem)  # Label Studio puts a hash before each upload's name
        by_shared_folders: dict[int, set[int]] = defaultdict(set)
        for place, own_folders in self.by_stem.get(stem) or self.by_stem.get(without_prefix, []):
            shared = takewhile(bool, (ours == theirs for ours, theirs in zip(own_folders, folders, strict=False)))
            by_shared_folders[len(list(shared))].add(place)
        return by_shared_folders[max(by_shared_folders, default=0)]


def _stem_and_folders(path: str) -> tuple[str, list[str]]:
    """The file's name without its suffix, and its folders from the inside out."""
    *folders, name = re.split(r"[/\\]", path.casefold())
    return name.rpartition(".")[0] or name, folders[::-1]
