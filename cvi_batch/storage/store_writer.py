"""Start, resume and fill a feature store.

One task owns each chunk along `image`, in every array, and writes `status` last.
"""

from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any, Self

import numpy as np
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec

from cvi_batch.errors import InputError
from cvi_batch.learning.arrays import Arrays
from cvi_batch.methods.base import Method
from cvi_batch.storage import files
from cvi_batch.storage.store import DESCRIBED, EXTRAS, FORMAT_VERSION, PATCH_ARRAYS, TEXT_ARRAYS, Row, Store
from cvi_batch.storage.tensors import pack

MOST_PHOTOS, MOST_ROWS = 16, 40  # in a chunk


class StoreWriter(Store):
    mode = "r+"

    @classmethod
    def for_writing(cls, url: str, method: Method, source: str, people: str) -> Self:
        """Open a store to carry on with, or start one."""
        if not files.exists(f"{url}/zarr.json"):
            about: dict[str, Any] = {"format_version": FORMAT_VERSION, "source": source, "method": method.name}
            rows = 1 + method.view_count
            about |= {
                "settings": method.model_dump(mode="json"),
                "people": people,
                "chunk": rows * min(MOST_ROWS // rows or 1, MOST_PHOTOS),
            }
            zarr.create_group(url, storage_options=files.options(url) or None, attributes=about)
        store = cls(url)
        if "complete" not in store.attributes:
            store._allocate()
        return store

    @classmethod
    def check_writable(cls, url: str, method: Method, source: str, people: str) -> None:
        """Refuse to mix sources or settings, or to write among other files."""
        if not files.exists(f"{url}/zarr.json"):
            if any(name != EXTRAS and not name.endswith(".partial") for name in files.names_in(url)):
                raise InputError(f"{url} holds other files. Name a new or empty folder for the store.")
            return
        store = Store(url)
        if store.attributes["source"] != source:
            raise InputError(f"{url} holds photos from {store.attributes['source']}. Use a new store.")
        store.check_serves(method)
        if store.attributes.get("people", "") != people:
            raise InputError(f"{files.shown(url)} was extracted with other people, or with none. Use a new store.")
        if method.layout != store.method.layout:
            raise InputError(f"{url} was extracted with other scales, {store.method.layout.scales}. Use a new store.")

    def keep_encoder(self, encoder: Arrays, seen: Sequence[str]) -> None:
        """`seen` has the pixel hashes of the photos that it was fitted on."""
        files.write(f"{self.url}/{EXTRAS}/encoder.safetensors", data := pack({}, encoder))
        self._note(encoder={"sha256": sha256(data).hexdigest(), "seen": list(seen)})

    def _allocate(self) -> None:
        layout = self.method.layout
        labels = {"scale": layout.scales, "feature": layout.features, "edge": ("left", "top", "right", "bottom")}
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
