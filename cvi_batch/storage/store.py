"""Read a feature store: a Zarr group that xarray opens as (image, scale, patch, feature)."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from hashlib import sha256
from typing import TYPE_CHECKING, Any, ClassVar, Literal, cast

import numpy as np
import zarr

from cvi_batch.errors import InputError
from cvi_batch.imaging.copies import sketch
from cvi_batch.learning.fitted import to_arrays
from cvi_batch.methods import make_method
from cvi_batch.methods.abilities import view_count
from cvi_batch.methods.base import Method
from cvi_batch.methods.description import Description, Layout
from cvi_batch.methods.samples import Sample
from cvi_batch.patients import Patient, patient_key, patient_of
from cvi_batch.storage import files, migrations
from cvi_batch.storage.model import Model, check_features, with_encoder
from cvi_batch.storage.seen import Seen
from cvi_batch.storage.tensors import pack, unpack
from cvi_batch.storage.variables import TEXT_VARIABLES, StoreRow, Variable, numeric_variables
from cvi_batch.storage.zarr_places import zarr_place

if TYPE_CHECKING:  # a worker that only writes its chunk does without it
    import xarray

FORMAT_VERSION = 2
EXTRAS = "extras"  # a subgroup, which xarray passes over, for the lock, the encoder and what was forgotten


@files.storage_errors()
def open_store(url: files.PathLike) -> "xarray.Dataset":  # noqa: UP037, or `inspect.signature` fails
    """A feature store as a labelled dataset. Labels and other text are in memory, and the rest is read when needed.

    Parameters
    ----------
    url
        A store that `extract` has finished. An unfinished or damaged one is an `InputError`.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> data = cvi_batch.open_store("features.zarr")
    >>> data.features.dims
    ('image', 'scale', 'patch', 'feature')
    >>> redness = data.features.sel(scale=50, feature=["cr_mean", "cr_variance"]).max("patch")
    >>> LogisticRegression(max_iter=1000).fit(redness, data.label.values).classes_.tolist()
    ['mild', 'moderate', 'severe']
    """
    store = Store(files.url_of(url))
    dataset = store.dataset
    lazy = {name: dataset[name].chunk(image=store.chunk) for name in (*store.numeric_variables, "thumbnail")}
    return store.with_facts(dataset.assign(lazy))


def is_store(url: str) -> bool:
    return files.exists(f"{url}/zarr.json")


class Store:
    mode: ClassVar[Literal["r", "r+"]] = "r"

    def __init__(self, url: str) -> None:
        self.url = url
        self.name = files.shown(url)
        if not is_store(url):
            raise InputError(f"There is no feature store at {self.name}. Make one with `cvi-batch extract`.")
        self.place = zarr_place(url, read_only=self.mode == "r")
        try:
            self.group = zarr.open_group(**self.place, mode=self.mode, use_consolidated=False)
        except (ValueError, TypeError, RecursionError) as error:
            raise InputError(f"{self.name} is not a feature store, or its zarr.json is damaged: {error}") from error
        self.attributes = cast(dict[str, Any], self.group.attrs.asdict())
        self.version = self.attributes.get("format_version", 0)
        if self.version not in range(1, FORMAT_VERSION + 1):
            raise InputError(
                f"{self.name} has store format {self.version}, and this release reads 1 to {FORMAT_VERSION}."
            )
        self.source: str = self.attributes["source"]
        self.chunk: int = self.attributes["chunk"]  # rows in each

    @cached_property
    def method(self) -> Method:
        return self.method_with({})

    def method_with(self, settings: Mapping[str, Any] | None) -> Method:
        """The store's method, with these settings over its own."""
        name = self.attributes["method"]
        return make_method(name, migrations.implied_settings(self.version, name), self.attributes["settings"], settings)

    def check_serves(self, method: Method, advice: str = "Extract to a new store.") -> None:
        """Refuse settings under which `describe` would give other features than these. Fewer scales will do."""
        if "complete" in self.attributes:
            with self.reading():
                check_features(np.asarray(self._array("feature")[:]).tolist(), self.method, self.version, self.name)
        stored, wanted = _feature_settings(self.method), _feature_settings(method)
        if not set(method.layout.scales) <= set(self.method.layout.scales):
            stored["scales"], wanted["scales"] = self.method.layout.scales, method.layout.scales
        for key in stored:
            if stored[key] != wanted.get(key):
                raise InputError(
                    f"{self.name} was extracted with other settings: {key}={json.dumps(stored[key])}, "
                    f"not {json.dumps(wanted.get(key))}. {advice}"
                )

    def check_serves_model(self, model: Model) -> None:
        """Refuse a finished model that would have described these photos otherwise."""
        advice = f"To describe the photos as that model does, extract to a new store with --base {model.name}."
        own = self.method.model_dump(include=set(model.method.preparing))
        self.check_serves(model.method.model_copy(update=own), advice)
        encoders = [to_arrays(method.equipment.encoder) for method in (model.method, self.with_encoder(self.method))]
        if pack({}, encoders[0]) != pack({}, encoders[1]):
            raise InputError(f"{self.name} was extracted with another leg finder or network than the model's. {advice}")

    @property
    def rows_per_photo(self) -> int:
        """Each photo's row is followed by those of its views."""
        return 1 + view_count(self.method)

    @property
    def has_encoder(self) -> bool:
        return "encoder" in self.attributes

    @property
    def seen_by_encoder(self) -> Seen:
        """Format 1 noted no names."""
        return Seen(self.attributes["encoder"]["seen"], self.attributes["encoder"].get("names"))

    def with_encoder(self, method: Method) -> Method:
        """The method, equipped with the store's encoder if it has one."""
        if not self.has_encoder:
            return method
        url = f"{self.url}/{EXTRAS}/encoder.safetensors"
        data = files.read(url) if files.exists(url) else b""
        if sha256(data).hexdigest() != self.attributes["encoder"]["sha256"]:
            raise InputError(f"{files.shown(url)} is missing or damaged. Extract to a new store.")
        header, arrays = unpack(data, url)
        return with_encoder(method, arrays, header["format_version"], url)

    @cached_property
    def dataset(self) -> xarray.Dataset:
        """Every row. Text is in Python's strings, as scikit-learn wants it. Numbers and thumbnails stay on disk."""
        import xarray

        if not self.attributes.get("complete"):
            raise InputError(f"{self.name} is unfinished. Run `cvi-batch extract` again to finish it.")
        if self.missing_chunks():
            raise self._damaged("a missing chunk")
        with self.reading():
            dataset = xarray.open_zarr(**self.place, consolidated=False, chunks=None, decode_cf=False)
            for name, variable in list(dataset.variables.items()):
                if variable.dtype == np.dtypes.StringDType() and name != "thumbnail":
                    dataset[name] = variable.dims, variable.values.astype(object)
        return dataset

    @property
    def photos(self) -> xarray.Dataset:
        """Without the views."""
        return self.dataset.isel(image=slice(None, None, self.rows_per_photo))

    @cached_property
    def photo_rows(self) -> np.ndarray:
        return np.arange(self.photos.sizes["image"]) * self.rows_per_photo

    def photo_records(self) -> Iterator[StoreRow]:
        """The text of each photo's row, without its thumbnail."""
        names = [name for name in TEXT_VARIABLES if name != "thumbnail"]
        for values in zip(*(self.photos[name].values for name in names), strict=True):
            yield StoreRow(**dict(zip(names, values, strict=True)))

    @cached_property
    def patients(self) -> list[Patient | None]:
        """Of each photo. An older store may have one only in its `inputs`, under a heading that was not known then."""
        pairs = zip(self.photos.inputs.values, self.photos.patient.values, strict=True)
        return [patient_of(json.loads(inputs)) or patient_key(patient) for inputs, patient in pairs]

    @cached_property
    def sketches(self) -> dict[int, np.ndarray]:
        """By each photo's place, if it could be decoded."""
        return {place: sketch(text) for place, text in enumerate(self._thumbnails()) if text}

    def _thumbnails(self) -> Iterator[str]:
        rows = 1000 * self.chunk
        for start in range(0, self.dataset.sizes["image"], rows):
            with self.reading():
                some = self.dataset.thumbnail[start : start + rows].values
            yield from some[:: self.rows_per_photo]

    def thumbnail(self, row: int) -> str:
        with self.reading():
            return self.dataset.thumbnail[row : row + 1].values[0]

    def read(self, rows: np.ndarray, layout: Layout) -> Iterator[Sample]:
        """Each of the ascending `rows`, with the layout's scales. One chunk is in memory at a time."""
        numbers = self.dataset[list(self.numeric_variables)]
        for chunk in np.unique(rows // self.chunk):
            with self.reading():
                held = _as_laid_out(self.with_facts(numbers.isel(image=self.span(chunk)).load()), layout)
            for place in rows[rows // self.chunk == chunk] % self.chunk:
                yield _sample(held, place)
            del held

    def with_facts(self, dataset: xarray.Dataset) -> xarray.Dataset:
        return migrations.migrated_dataset(self.version, self.method.layout, dataset)

    @cached_property
    def numeric_variables(self) -> dict[str, Variable]:
        return numeric_variables(migrations.stored_layout(self.version, self.method.layout))

    @cached_property
    def arrays(self) -> dict[str, zarr.Array]:
        """The variables along `image`, as Zarr has them. xarray cannot tell a lost chunk from a blank one."""
        return {name: self._array(name) for name in (*self.numeric_variables, *TEXT_VARIABLES)}

    def _array(self, name: str) -> zarr.Array:
        try:
            array = self.group[name]
        except (KeyError, ValueError) as error:
            raise InputError(f"{self.name} has lost its '{name}' array. Extract to a new store.") from error
        assert isinstance(array, zarr.Array)
        return array.with_config({"write_empty_chunks": True})  # so that a missing chunk is a lost one

    def span(self, chunk: int) -> slice:
        return slice(chunk * self.chunk, (chunk + 1) * self.chunk)

    def missing_chunks(self) -> set[int]:
        missing = set()
        for name, array in self.arrays.items():
            present = set(files.names_in(f"{self.url}/{name}"))
            other_axes = ".0" * (array.ndim - 1)
            missing |= {chunk for chunk in range(array.cdata_shape[0]) if f"c.{chunk}{other_axes}" not in present}
        return missing

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Zarr's errors for a wrong checksum, as ours. It has no time limit unless it is given one."""
        try:
            with zarr.config.set({"async.timeout": files.LONGEST_WAIT}):
                yield
        except (ValueError, RuntimeError) as error:
            raise self._damaged("a damaged chunk") from error

    def _damaged(self, what: str) -> InputError:
        return InputError(f"{self.name} has {what}. Run `cvi-batch extract` again to mend it.")


def _feature_settings(method: Method) -> dict[str, Any]:
    return {"method": method.name} | method.model_dump(mode="json", include={*method.describing, "labels", "hierarchy"})


def _as_laid_out(held: xarray.Dataset, layout: Layout) -> xarray.Dataset:
    for dimension, wanted in (("scale", layout.scales), ("feature", layout.features)):
        if len(wanted) != held.sizes[dimension]:  # selecting copies the chunk
            held = held.sel({dimension: list(wanted)})
    return held


def _sample(held: xarray.Dataset, place: int) -> Sample:
    def own(name: str) -> np.ndarray:
        return held.variables[name].values[place].copy()  # a view would keep the whole chunk in memory

    facts = own("facts") if "facts" in held else np.empty(0)
    return Sample(Description(own("features"), own("boxes"), own("padding"), own("background"), facts), own("concept"))
