"""Which photo a path in an export means.

Tools keep a photo's name, but add folders in front of its path or lose some. So two paths agree when one is the end of
the other. `p2/a.jpg` and `p1/a.jpg` do not, however few photos there are.
"""

import re
from base64 import urlsafe_b64decode
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self
from unicodedata import normalize
from urllib.parse import unquote

from cvi_batch.sources.items import Item
from cvi_batch.storage import files

type Key = tuple[str, ...]  # a file's name without its suffix, then its folders from the inside out
DEEPEST = 50  # folders that are compared
MOST_SPELLINGS = 10  # of one name in one folder, such as a.jpg, A.jpg and a.heic
# How Label Studio serves local files, uploads and cloud storage.
SERVED = re.compile(r"/(?:local-files|uploaded|resolve|presign)/?\?(?:[^?]*&)?(d|filepath|fileuri)=([^&]*)")
UPLOADS = re.compile(r"(?:^|/)upload(?:/\d+)?$")
TOOLS_FOLDERS = (("images",), ("masks",))
HASH = re.compile(r"[0-9a-f]{8}__(?:[0-9a-f]{8}-)?|[0-9a-f]{8}-")  # before the name of a download, or of an upload


def plain_path(url: str) -> str:
    """The file's path, out of the URL at which a tool showed it."""
    if served := SERVED.search(url):
        path = unquote(served[2])
        if served[1] == "fileuri":
            with suppress(ValueError):
                return urlsafe_b64decode(path).decode()
        return path
    if url.lower().startswith(("http://", "https://", "/data/upload/")):
        return unquote(re.sub(r"^\w+://[^/]*", "", url).partition("?")[0])
    return url


def shown_path(url: str) -> str:
    """For a message. A picture's bytes may stand in place of its URL."""
    return files.shown(plain_path(url).encode(errors="backslashreplace").decode())[:300]


class _Path(NamedTuple):
    folders: tuple[str, ...]
    name: str
    is_upload: bool = False  # Label Studio has respelt the name

    @classmethod
    def of(cls, url: str) -> Self:
        path = normalize("NFC", re.sub(r"^\w+://", "", plain_path(url)))
        *folders, name = re.split(r"[/\\]", path)
        name = re.sub(r"#\d+$", "", name)  # the second of a name in an archive
        return cls(tuple(folder for folder in folders if folder not in ("", ".", ".."))[-DEEPEST:], name)

    @property
    def stem(self) -> str:
        return re.sub(r"\.[a-z][a-z0-9]{1,4}$", "", self.name.casefold())

    @property
    def key(self) -> Key:
        """An archive is compared as the folder that it unpacks to."""
        folders = (re.sub(r"\.(zip|tgz|tar(\.\w+)?)$", "", folder.casefold()) for folder in reversed(self.folders))
        return self.stem, *folders


def _as_uploaded(name: str) -> str:
    """What Django, and so Label Studio, keeps of a file's name."""
    return re.sub(r"[^-\w.]", "", name.replace(" ", "_"))


def _readings(url: str) -> Iterator[_Path]:
    """As it is written, and then without what tools add."""
    for spelling in dict.fromkeys([url, unquote(url) if plain_path(url) == url else url]):
        path = _Path.of(spelling)
        in_uploads = bool(UPLOADS.search("/".join(path.folders)))
        in_tools_folder = in_uploads or path.folders in TOOLS_FOLDERS
        yield path
        folders = () if in_tools_folder else path.folders
        yield _Path(folders, path.name)
        prefix = HASH.match(path.name)
        could_be_a_date = prefix and prefix[0][:8].isdigit() and not in_tools_folder
        if prefix and not could_be_a_date:
            yield _Path(folders, path.name[prefix.end() :], is_upload=not folders and prefix[0].endswith("-"))


@dataclass
class _Namesakes:
    """The photos that share a stem, by their places in the listing."""

    ending_in: dict[Key, set[int]] = field(default_factory=lambda: defaultdict(set))
    at: dict[Key, set[int]] = field(default_factory=lambda: defaultdict(set))

    def add(self, place: int, key: Key) -> None:
        self.at[key].add(place)
        for length in range(1, len(key) + 1):
            self.ending_in[key[:length]].add(place)

    def agreeing_with(self, key: Key) -> set[int]:
        """Those with the most folders in common. A name alone does not single out a photo from its namesakes."""
        if key in self.ending_in:
            return self.ending_in[key]
        for length in range(len(key) - 1, 1, -1):
            if key[:length] in self.at:
                return self.at[key[:length]]
        return self.ending_in[key[:1]] if key[:1] in self.at else set()


class PhotoIndex:
    """A look-up takes the same time however many photos share a name."""

    def __init__(self, items: Sequence[Item]) -> None:
        self._items = items
        self._by_stem: dict[str, list[tuple[int, _Path]]] = defaultdict(list)
        for place, item in enumerate(items):
            for path in _paths_of(item):
                self._by_stem[path.stem].append((place, path))
        self._namesakes: dict[str, _Namesakes] = {}
        self._found: dict[tuple[_Path, bool], set[int]] = {}

    def matches(self, urls: Collection[str], are_masks: bool) -> dict[str, set[int]]:
        """For each path in one export, the places of the photos that it could mean."""
        if exact := self._mirrored(urls, are_masks):
            return exact
        return {url: self._best(url, are_masks) for url in urls}

    def _mirrored(self, urls: Collection[str], are_masks: bool) -> dict[str, set[int]] | None:
        """Where an export has folders, and every path is a photo's own, none is taken for the end of a longer one."""
        paths = {url: _Path.of(url) for url in urls}
        if not any(path.folders for path in paths.values()):
            return None
        found = {url: self._named(path.stem).at.get(path.key, set()) for url, path in paths.items()}
        if not all(found.values()):
            return None
        return {url: self._spelt_as(paths[url], places, are_masks) for url, places in found.items()}

    def _best(self, url: str, is_mask: bool) -> set[int]:
        for path in _readings(url):
            if (path, is_mask) not in self._found:
                self._found[path, is_mask] = self._spelt_as(path, self._agreeing_with(path), is_mask)
            if places := self._found[path, is_mask]:
                return places
        return set()

    def _agreeing_with(self, path: _Path) -> set[int]:
        if path.is_upload:
            return self._by_uploaded_stem.get(_as_uploaded(path.stem), set())
        return self._named(path.stem).agreeing_with(path.key)

    def _named(self, stem: str) -> _Namesakes:
        if stem not in self._namesakes:
            self._namesakes[stem] = _Namesakes()
            for place, path in self._by_stem.get(stem, ()):
                self._namesakes[stem].add(place, path.key)
        return self._namesakes[stem]

    @cached_property
    def _by_uploaded_stem(self) -> dict[str, set[int]]:
        places: dict[str, set[int]] = defaultdict(set)
        for stem, photos in self._by_stem.items():
            places[_as_uploaded(stem)].update(place for place, _ in photos)
        return places

    def _spelt_as(self, path: _Path, places: set[int], is_mask: bool) -> set[int]:
        """Case and the suffix tell a few photos apart, if they lie in one folder. A mask's suffix is its own."""
        if is_mask or not 1 < len(places) <= MOST_SPELLINGS:
            return places
        own = {place: _paths_of(self._items[place])[0] for place in places}
        if len({photo.folders for photo in own.values()}) > 1:
            return places
        spelt = _as_uploaded if path.is_upload else str
        return {place for place, photo in own.items() if spelt(photo.name) == spelt(path.name)} or places


def _paths_of(item: Item) -> list[_Path]:
    """Its path in the source, its whole path, and the id that a manifest gives it."""
    listed = _Path.of(dict(item.columns).get("path", item.image))
    whole = _Path.of(item.file.url)
    named = _Path.of(item.image) if item.is_listed else listed
    paths = [listed]
    if whole.name == listed.name:  # a member of an archive may have the archive's URL
        paths.append(whole)
    if named.stem != listed.stem:
        paths.append(named)
    return paths
