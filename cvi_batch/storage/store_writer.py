"""Start, resume and fill a feature store.

The driver lays it out with xarray. Then one task owns each chunk along `image`, in every variable. It writes through
Zarr, and writes `status` last.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec

from cvi_batch.clinical import Reason, Status
from cvi_batch.errors import InputError
from cvi_batch.learning.fitted import to_arrays
from cvi_batch.limits import Limits
from cvi_batch.methods.abilities import view_count
from cvi_batch.methods.base import Method
from cvi_batch.methods.description import Layout
from cvi_batch.storage import files, migrations
from cvi_batch.storage.owners import hand_over
from cvi_batch.storage.seen import Seen
from cvi_batch.storage.source_names import name_among
from cvi_batch.storage.store import EXTRAS, FORMAT_VERSION, Store, is_store
from cvi_batch.storage.systems import is_remote
from cvi_batch.storage.tensors import pack
from cvi_batch.storage.variables import EDGES, TEXT, TEXT_VARIABLES, StoreRow, numeric_variables
from cvi_batch.storage.zarr_places import zarr_place

if TYPE_CHECKING:  # a worker that only writes its chunk does without it
    import xarray

MOST_PHOTOS, MOST_ROWS = 16, 40  # in a chunk


class StoredPhoto(NamedTuple):
    image: str
    stamp: str


def check_writable(url: str, method: Method, source: str, people: str) -> str:
    """Refuse to mix sources or settings, or to write among other files. Returns what the store calls the source."""
    if not is_store(url):
        if any(name != EXTRAS and not files.is_draft(name) for name in files.names_in(url)):
            raise InputError(f"{files.shown(url)} holds other files. Name a new or empty folder for the store.")
        return files.shown(source)
    store = Store(url)
    if not name_among(source, {store.source}):
        raise InputError(f"{store.name} holds photos from {store.source}. Use a new store.")
    store.check_serves(method)
    if store.attributes.get("people", "") != people:
        raise InputError(f"{store.name} was extracted with other people, or with none. Use a new store.")
    if method.layout != store.method.layout:
        raise InputError(
            f"{store.name} was extracted with other scales, {store.method.layout.scales}. Use a new store."
        )
    return store.source


class StoreWriter(Store):
    mode = "r+"

    @classmethod
    def for_writing(cls, url: str, method: Method, source: str, people: str) -> Self:
        """Open a store to carry on with, or start one."""
        if not is_store(url):
            rows_per_photo = 1 + view_count(method)
            photos_per_chunk = int(np.clip(MOST_ROWS // rows_per_photo, 1, MOST_PHOTOS))
            attributes: dict[str, Any] = {
                "format_version": FORMAT_VERSION,
                "source": source,
                "method": method.name,
                "settings": method.model_dump(mode="json"),
                "people": people,
                "chunk": rows_per_photo * photos_per_chunk,
            }
            zarr.create_group(**zarr_place(url), attributes=attributes)
        store = cls(url)
        if "complete" not in store.attributes:
            store._lay_out()
        store.remove_drafts()
        return store

    @property
    def photos_per_chunk(self) -> int:
        return self.chunk // self.rows_per_photo

    def _lay_out(self) -> None:
        dataset = _empty_dataset(migrations.stored_layout(self.version, self.method.layout), self.chunk)
        dataset.attrs = self.attributes
        self.group.require_group(EXTRAS)
        for name in dataset.variables:  # a run that was killed here has left some of them
            del self.group[str(name)]
        dataset.to_zarr(**self.place, mode="a", consolidated=False)
        self._note(complete=False)

    def _note(self, **attributes: Any) -> None:
        self.attributes |= attributes
        self.group.attrs.update(attributes)

    def keep_encoder(self, encoder: Any, seen: Seen) -> None:
        data = pack({}, to_arrays(encoder))
        files.write(f"{self.url}/{EXTRAS}/encoder.safetensors", data)
        self._note(encoder={"sha256": sha256(data).hexdigest(), "seen": seen.contents, "names": seen.names})

    def finished_chunks(self, limits: Limits) -> dict[int, list[StoredPhoto]]:
        """The photos of each chunk that is whole, and has none that is worth trying again under these limits."""
        rejections_stand = migrations.migrated_limits(self.attributes.get("limits")) == limits.of_a_photo
        finished = {}
        for chunk in sorted(set(range(self.arrays["status"].cdata_shape[0])) - self.missing_chunks()):
            held = self._intact(chunk)
            if not held or not set(held["status"]) <= {Status.DESCRIBED, Status.REJECTED}:
                continue
            if rejections_stand or not any(held["reason"]):
                is_photo = held["parent"] == ""
                finished[chunk] = list(map(StoredPhoto, held["image"][is_photo], held["stamp"][is_photo], strict=True))
        return finished

    def _intact(self, chunk: int) -> dict[str, np.ndarray] | None:
        """A chunk of every variable, unless one is damaged, or a killed run has left them of different lengths."""
        try:
            with self.reading():
                held = {name: np.asarray(array[self.span(chunk)]) for name, array in self.arrays.items()}
        except InputError:
            return None
        return held if len({len(values) for values in held.values()}) == 1 else None

    def begin(self, method: Method, photos: int, stale: Iterable[int], limits: Limits) -> None:
        """Make room for the photos, and mark the `stale` chunks as not done."""
        self._note(complete=False, settings=method.model_dump(mode="json"))
        for array in self.arrays.values():
            array.resize((photos * self.rows_per_photo, *array.shape[1:]))
        for chunk in stale:
            files.remove(f"{self.url}/status/c.{chunk}")
        # Only now, or a run that was killed just before would leave old rejections standing under the new limits.
        self._note(limits=limits.of_a_photo)

    def remove_drafts(self) -> None:
        """A killed command's half-written chunks hold whatever the chunk did."""
        for folder in ("", f"/{EXTRAS}", *(f"/{name}" for name in self.arrays)):
            files.remove_drafts(self.url + folder)

    def write(self, chunk: int, rows: Sequence[StoreRow]) -> None:
        self._write_numbers(self.span(chunk), rows)
        self._write_text(self.span(chunk), rows, TEXT_VARIABLES)

    def _write_numbers(self, span: slice, rows: Sequence[StoreRow]) -> None:
        numbers = [migrations.as_stored(self.version, row.numbers()) for row in rows]
        for name, variable in self.numeric_variables.items():
            array = self.arrays[name]
            block = np.full((len(rows), *array.shape[1:]), variable.blank, array.dtype)
            for place, own in enumerate(numbers):
                if own:
                    block[place] = own[name]
            array[span] = block

    def _write_text(self, span: slice, rows: Sequence[StoreRow], names: Iterable[str]) -> None:
        for name in names:
            self.arrays[name][span] = np.array([str(getattr(row, name)) for row in rows], TEXT.dtype)

    def erase(self, photos: Iterable[int]) -> None:
        """Blank the photos at these positions and their views, and any that an earlier try left half erased."""
        first = "status", "reason"  # so that nothing trains on a half-erased row, and it can be found again
        last = "image"
        held = self.photos
        is_blank = held.image.values == StoreRow.FORGOTTEN + held.stamp.values
        half_erased = np.flatnonzero((held.reason.values == Reason.FORGOTTEN) & ~is_blank)
        for photo in {*photos, *half_erased.tolist()}:
            span = slice(photo * self.rows_per_photo, (photo + 1) * self.rows_per_photo)
            blanks = StoreRow.forgotten(held.stamp.values[photo], view_count(self.method))
            self._write_text(span, blanks, first)
            self._write_numbers(span, blanks)
            self._write_text(span, blanks, [name for name in TEXT_VARIABLES if name not in (*first, last)])
            self._write_text(span, blanks, [last])
        self.finish()

    def finish(self) -> None:
        self._note(complete=True)
        if not is_remote(self.url):  # Zarr has no setting for the modes or owners of its files
            for path in (Path(self.url), *Path(self.url).rglob("*")):
                with suppress(PermissionError):  # a killed command of root's left it, inside folders that are private
                    if not path.is_symlink():
                        hand_over(path, path)
                        path.chmod(0o700 if path.is_dir() else 0o600)


def _empty_dataset(layout: Layout, chunk: int) -> xarray.Dataset:
    """Every variable and every label, and no image yet."""
    import xarray

    dataset = xarray.Dataset(coords={"scale": np.array(layout.scales)})
    for dimension, names in (("feature", layout.features), ("edge", EDGES), ("fact", layout.facts)):
        if names:
            dataset.coords[dimension] = np.array(names, TEXT.dtype)
    sizes = {"image": 0, "patch": layout.patches, **dataset.sizes}
    blanks: dict[Any, Any] = {"scale": -1}

    for name, variable in (numeric_variables(layout) | dict.fromkeys(TEXT_VARIABLES, TEXT)).items():
        shape = [sizes[dimension] for dimension in variable.dimensions]
        dataset[name] = variable.dimensions, np.empty(shape, variable.dtype)
        blanks[name] = variable.blank

    for key, stored in dataset.variables.items():
        stored.encoding = {
            "chunks": tuple(chunk if dimension == "image" else size for dimension, size in stored.sizes.items()),
            "fill_value": blanks.get(key, ""),
            "_FillValue": None,  # xarray's own, for masking
            "compressors": [BloscCodec(cname="zstd", clevel=1, shuffle="shuffle"), Crc32cCodec()],
            "chunk_key_encoding": {"name": "default", "separator": "."},  # one folder, which one listing covers
        }
    return dataset
