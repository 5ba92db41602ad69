"""The feature store: Zarr arrays that `xarray.open_zarr` reads as (image, scale, patch, feature).

One task owns each chunk along `image`, in every array, and writes `status` last.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal, Self, cast

import numpy as np
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec

from cvi_batch.errors import InputError
from cvi_batch.learning.arrays import Arrays
from cvi_batch.methods import make_method
from cvi_batch.methods.base import Description, Method
from cvi_batch.storage import files
from cvi_batch.storage.tensors import pack, unpack

FORMAT_VERSION = 1
CHUNK_ROWS, FEWEST_PHOTOS = 16, 4
DESCRIBED = "described"
EXTRAS = "extras"  # a subgroup, which xarray passes over, for the lock and the encoder
PATCH = ("image", "scale", "patch")
# name: (dimensions, type, what an unwritten row holds)
PATCH_ARRAYS: dict[str, tuple[tuple[str, ...], str, Any]] = {
    "features": ((*PATCH, "feature"), "float32", np.nan),
    "boxes": ((*PATCH, "edge"), "float32", np.nan),
    "padding": (PATCH, "bool", True),
    "background": (PATCH, "bool", False),
    "concept": (PATCH, "uint8", 0),
}


@dataclass
class Row:
    image: str
    stamp: str = ""  # changes when the photo, its labels or its mask do
    label: str = ""
    patient: str = ""
    parent: str = ""  # for a training view, the photo that it was made from
    inputs: str = "{}"  # the manifest's columns, as JSON
    sha256: str = ""
    content: str = ""  # a hash of the decoded pixels; empty if the file could not be decoded
    thumbnail: str = ""  # a small JPEG, in base64
    annotated: str = ""  # "yes" if any patch has a label
    agreement: str = ""  # with several raters, how often two gave each pair of labels, as JSON
    reason: str = ""
    message: str = ""
    status: str = ""  # last, since writing it marks the row as done

    description: Description | None = None
    concept: np.ndarray | None = None

    @classmethod
    def forgotten(cls, stamp: str, views: int) -> list[Self]:
        """What stands in the place of a photo and its views."""
        name = f"forgotten-{stamp}"
        blanks = [cls(f"{name}#view{n + 1}", parent=name, status="rejected") for n in range(views)]
        return [cls(name, stamp, reason="forgotten", status="rejected"), *blanks]


TEXT_ARRAYS = tuple(field.name for field in fields(Row) if field.type is str)


class Store:
    def __init__(self, url: str, mode: Literal["r", "r+"] = "r") -> None:
        self.url = url
        if not files.exists(f"{url}/zarr.json"):
            raise InputError(f"There is no feature store at {url}. Make one with `cvi-batch extract`.")
        try:
            self.group = zarr.open_group(
                url, mode=mode, use_consolidated=False, storage_options=files.options(url) or None
            )
        except ValueError as error:
            raise InputError(f"{url} is not a feature store, or its zarr.json is damaged: {error}") from error
        self.attributes = cast(dict[str, Any], self.group.attrs.asdict())
        if (version := self.attributes.get("format_version")) != FORMAT_VERSION:
            raise InputError(f"{url} has store format {version}, and this release reads {FORMAT_VERSION}.")
        self.chunk: int = self.attributes["chunk"]

    @classmethod
    def for_writing(cls, url: str, method: Method, source: str) -> Self:
        """Open a store to carry on with, or start one."""
        if not files.exists(f"{url}/zarr.json"):
            about = {"format_version": FORMAT_VERSION, "source": source, "method": method.name}
            settings, photos = (
                method.model_dump(mode="json"),
                max(FEWEST_PHOTOS, CHUNK_ROWS // (1 + method.view_count)),
            )
            zarr.create_group(
                url,
                storage_options=files.options(url) or None,
                attributes=about | {"settings": settings, "chunk": photos * (1 + method.view_count)},
            )
        store = cls(url, "r+")
        if "complete" not in store.attributes:
            store._allocate()
        return store

    @classmethod
    def check_writable(cls, url: str, method: Method, source: str) -> None:
        """Refuse to mix sources or settings, or to write among other files."""
        if not files.exists(f"{url}/zarr.json"):
            if any(name != EXTRAS and not name.endswith(".partial") for name in files.names_in(url)):
                raise InputError(f"{url} holds other files. Name a new or empty folder for the store.")
            return
        store = cls(url)
        if store.attributes["source"] != source:
            raise InputError(f"{url} holds photos from {store.attributes['source']}. Use a new store.")
        store.check_serves(method)
        if method.layout != store.method.layout:
            raise InputError(f"{url} was extracted with other scales, {store.method.layout.scales}. Use a new store.")

    @cached_property
    def method(self) -> Method:
        return make_method(self.attributes["method"], self.attributes["settings"])

    @property
    def rows_per_photo(self) -> int:
        return 1 + self.method.view_count

    @property
    def photos_per_chunk(self) -> int:
        return self.chunk // self.rows_per_photo

    def encoder(self) -> Arrays:
        """The fitted part of `describe`, or nothing if there is none yet."""
        if "encoder" not in self.attributes:
            return {}
        url = f"{self.url}/{EXTRAS}/encoder.safetensors"
        if not files.exists(url) or sha256(data := files.read(url)).hexdigest() != self.attributes["encoder"]["sha256"]:
            raise InputError(f"{url} is missing or damaged. Extract to a new store.")
        return unpack(data, url)[1]

    def keep_encoder(self, encoder: Arrays, seen: Sequence[str]) -> None:
        """`seen` has the pixel hashes of the photos that it was fitted on."""
        files.write(f"{self.url}/{EXTRAS}/encoder.safetensors", data := pack({}, encoder))
        self._note(encoder={"sha256": sha256(data).hexdigest(), "seen": list(seen)})

    def check_serves(self, method: Method) -> None:
        """Refuse settings under which `describe` would give other features than these."""
        stored, wanted = self.method.feature_settings(), method.feature_settings()
        if not set(method.layout.scales) <= set(self.method.layout.scales):
            stored["scales"], wanted["scales"] = self.method.layout.scales, method.layout.scales
        for key in sorted(stored, key=lambda key: key != "method"):
            if stored[key] != wanted.get(key):
                raise InputError(
                    f"{self.url} was extracted with other settings: {key}={json.dumps(stored[key])}, "
                    f"not {json.dumps(wanted.get(key))}. Extract to a new store."
                )

    def _array(self, name: str) -> zarr.Array:
        try:
            array = self.group[name]
        except (KeyError, ValueError) as error:
            raise InputError(f"{self.url} has lost its '{name}' array. Extract to a new store.") from error
        assert isinstance(array, zarr.Array)
        return array.with_config({"write_empty_chunks": True})  # so that a missing chunk is a lost one

    @cached_property
    def arrays(self) -> dict[str, zarr.Array]:
        return {name: self._array(name) for name in (*PATCH_ARRAYS, *TEXT_ARRAYS)}

    def _allocate(self) -> None:
        layout = self.method.layout
        labels = {
            "scale": layout.scales,
            "feature": layout.features,
            "edge": ("left", "top", "right", "bottom"),
        }
        sizes = {name: len(values) for name, values in labels.items()} | {"patch": layout.patches}

        def create(name: str, dimensions: Sequence[str], dtype: Any, fill: Any) -> zarr.Array:
            return zarr.create_array(
                self.group.store,
                name=name,
                shape=[sizes.get(dimension, 0) for dimension in dimensions],
                chunks=tuple(sizes.get(dimension, self.chunk) for dimension in dimensions),
                dtype=dtype,
                fill_value=fill,
                compressors=[BloscCodec(cname="lz4", shuffle="shuffle"), Crc32cCodec()],
                chunk_key_encoding={"name": "default", "separator": "."},
                dimension_names=dimensions,
                overwrite=True,
            )

        for name, values in labels.items():
            dtype, fill = (int, -1) if name == "scale" else (str, "")
            create(name, [name], dtype, fill)[:] = np.array(values)
        for name, (dimensions, kind, blank) in PATCH_ARRAYS.items():
            create(name, dimensions, layout.dtype if name == "features" else kind, blank)
        for name in TEXT_ARRAYS:
            create(name, ["image"], str, "")
        self.group.require_group(EXTRAS)
        self._note(complete=False)

    def _note(self, **attributes: Any) -> None:
        self.attributes |= attributes
        self.group.attrs.update(attributes)

    def _span(self, chunk: int) -> slice:
        return slice(chunk * self.chunk, (chunk + 1) * self.chunk)

    def _get(self, name: str, where: slice) -> np.ndarray:
        try:
            return np.asarray(self.arrays[name][where])
        except (ValueError, RuntimeError) as error:
            raise self._damaged(f"a damaged chunk of '{name}'") from error

    def _damaged(self, what: str) -> InputError:
        return InputError(f"{self.url} has {what}. Run `cvi-batch extract` again to mend it.")

    def _missing_chunks(self) -> set[int]:
        missing: set[int] = set()
        for name, array in self.arrays.items():
            present = {int(key.split(".")[1]) for key in files.names_in(f"{self.url}/{name}") if _is_chunk(key)}
            missing |= set(range(array.cdata_shape[0])) - present
        return missing

    def finished_chunks(self, rejections_stand: bool) -> dict[int, list[tuple[str, str]]]:
        """The (image, stamp) pairs of each chunk that is whole and has nothing left to try again."""
        finished, missing = {}, self._missing_chunks()
        for chunk in sorted(set(range(self.arrays["status"].cdata_shape[0])) - missing):
            try:
                held = {name: self._get(name, self._span(chunk)) for name in self.arrays}
            except InputError:
                continue
            settled = set(held["status"]) <= {DESCRIBED, "rejected"} and (rejections_stand or not any(held["reason"]))
            if settled and len(set(map(len, held.values()))) == 1:
                photos = held["parent"] == ""
                finished[chunk] = list(zip(held["image"][photos], held["stamp"][photos], strict=True))
        return finished

    def begin(self, method: Method, photos: int, stale: Sequence[int], **attributes: Any) -> None:
        """Make room for the photos, and mark the chunks that will be written as not done."""
        self._note(complete=False, settings=method.model_dump(mode="json"))
        for name, array in self.arrays.items():
            files.remove_drafts(f"{self.url}/{name}")
            array.resize((photos * self.rows_per_photo, *array.shape[1:]))
        for chunk in stale:
            files.remove(f"{self.url}/status/c.{chunk}")
        self._note(**attributes)

    def write(self, chunk: int, rows: Sequence[Row]) -> None:
        span = self._span(chunk)
        for name, (_, _, blank) in PATCH_ARRAYS.items():
            block = np.full((len(rows), *self.arrays[name].shape[1:]), blank, self.arrays[name].dtype)
            for place, row in enumerate(rows):
                value = row.concept if name == "concept" else getattr(row.description, name, None)
                if value is not None:
                    block[place] = value
            self.arrays[name][span] = block
        for name in TEXT_ARRAYS:
            self.arrays[name][span] = np.array([getattr(row, name) for row in rows], np.dtypes.StringDType())

    def erase(self, photos: Sequence[int]) -> None:
        """Blank these photos and their views. The name goes last, so that a cut-short erase can be repeated."""
        for photo in photos:
            span = slice(photo * self.rows_per_photo, (photo + 1) * self.rows_per_photo)
            blanks = Row.forgotten(self.table["stamp"][span.start], self.method.view_count)
            for name in sorted(TEXT_ARRAYS, key=lambda name: (name != "status", name in ("image", "patient"))):
                self.arrays[name][span] = np.array([getattr(row, name) for row in blanks], np.dtypes.StringDType())
                if name == "status":
                    for array, (_, _, blank) in PATCH_ARRAYS.items():
                        self.arrays[array][span] = blank
        self.finish()

    def finish(self) -> None:
        self._note(complete=True)
        for path in () if files.is_remote(self.url) else (Path(self.url), *Path(self.url).rglob("*")):
            path.chmod(0o700 if path.is_dir() else 0o600)

    def photos(self, column: str) -> np.ndarray:
        """A column of `table`, without the views."""
        return self.table[column][:: self.rows_per_photo]

    @cached_property
    def table(self) -> Mapping[str, np.ndarray]:
        """The text of every row, by column."""
        if not self.attributes.get("complete"):
            raise InputError(f"{self.url} is unfinished. Run `cvi-batch extract` again to finish it.")
        if self._missing_chunks():
            raise self._damaged("a missing chunk")
        return {name: self._get(name, slice(None)).astype(object) for name in TEXT_ARRAYS if name != "thumbnail"}

    def thumbnail(self, row: int) -> str:
        return self._get("thumbnail", slice(row, row + 1))[0]

    def read(self, rows: np.ndarray, scales: Sequence[int]) -> Iterator[tuple[Description, np.ndarray]]:
        """The description and patch labels of each of the ascending `rows`, one chunk in memory at a time."""
        stored = self.method.layout.scales
        places = slice(None) if tuple(scales) == stored else [stored.index(scale) for scale in scales]
        for chunk in np.unique(rows // self.chunk):
            held = {name: self._get(name, self._span(chunk))[:, places] for name in PATCH_ARRAYS}
            for place in rows[rows // self.chunk == chunk] % self.chunk:
                *described, concept = (block[place].copy() for block in held.values())
                yield Description(*described), concept
            del held


def _is_chunk(name: str) -> bool:
    return name.startswith("c.") and name.replace(".", "")[1:].isdecimal()
