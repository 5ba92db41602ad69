"""Which rows of a store must stay on one side of a split."""

import xarray

from cvi_batch.storage import files
from cvi_batch.storage.samples import groups_of
from cvi_batch.storage.store import Store


@files.storage_errors()
def patient_groups(url: files.PathLike) -> xarray.DataArray:
    """A number for each `image` of a store, to use as scikit-learn's `groups`. They are the groups of `evaluate`.

    One patient's photos share a number however the id was typed, and so do the copies of a picture, and a photo and
    its views. Any other photo has its own. The store's `patient` variable promises none of that.

    Parameters
    ----------
    url
        A store that `extract` has finished.

    Examples
    --------
    >>> data = cvi_batch.open_store("features.zarr")
    >>> data["group"] = patient_groups("features.zarr")
    >>> data.group.dims
    ('image',)
    """
    store = Store(files.url_of(url))
    return xarray.DataArray(groups_of(store), coords=[store.dataset.image], name="group")
