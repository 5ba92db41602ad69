"""The feature store: Zarr arrays that `xarray.open_zarr` reads as (image, scale, patch, feature)."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from hashlib import sha256
from typing import Any, ClassVar, Literal, Self, cast

import numpy as np
import zarr

from cvi_batch.errors import InputError
from cvi_batch.learning.arrays import Arrays
from cvi_batch.methods import make_method
from cvi_batch.methods.base import Description, Method
from cvi_batch.storage import files
from cvi_batch.storage.migrations import implied_settings, migrated_encoder
from cvi_batch.storage.tensors import unpack

FORMAT_VERSION = 2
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
    mode: ClassVar[Literal["r", "r+"]] = "r"

    def __init__(self, url: str) -> None:
        self.url = url
        if not files.exists(f"{url}/zarr.json"):
            raise InputError(f"There is no feature store at {url}. Make one with `cvi-batch extract`.")
        try:
            self.group = zarr.open_group(
                url, mode=self.mode, use_consolidated=False, storage_options=files.options(url) or None
            )
        except ValueError as error:
            raise InputError(f"{url} is not a feature store, or its zarr.json is damaged: {error}") from error
        self.attributes = cast(dict[str, Any], self.group.attrs.asdict())
        if (version := self.attributes.get("format_version")) not in range(1, FORMAT_VERSION + 1):
            raise InputError(f"{url} has store format {version}, and this release reads 1 to {FORMAT_VERSION}.")
        self.chunk: int = self.attributes["chunk"]

    @cached_property
    def method(self) -> Method:
        return self.method_with({})

    def method_with(self, settings: Mapping[str, Any] | None) -> Method:
        """The store's method, with these settings over its own."""
        name = self.attributes["method"]
        return make_method(name, self.implied_settings(name), self.attributes["settings"], settings)

    def implied_settings(self, method: str) -> dict[str, Any]:
        return implied_settings(self.attributes["format_version"], method)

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
        header, encoder = unpack(data, url)
        return migrated_encoder(header["format_version"], self.method.name, encoder)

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
