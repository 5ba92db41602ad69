"""A folder of scores -> a table in pandas."""

from contextlib import closing, nullcontext
from typing import TYPE_CHECKING

import pyarrow as pa

from cvi_batch.clinical import Urgency
from cvi_batch.errors import InputError
from cvi_batch.review.ledger import Ledger
from cvi_batch.review.worklist import Worklist
from cvi_batch.scoring.publish import published_form
from cvi_batch.storage import files
from cvi_batch.storage.results import Results

if TYPE_CHECKING:
    import pandas


@files.storage_errors()
def read_scores(folder: files.PathLike) -> "pandas.DataFrame":  # noqa: UP037, or `inspect.signature` fails
    """The rows and columns of `scores.csv`, exactly and with their types. It changes nothing in the folder.

    Ids and a manifest's other columns stay text, so `007` and `NA` are as they were typed. `urgency` is an ordered
    category, soonest first.

    Parameters
    ----------
    folder
        One that `score` has written to.

    Examples
    --------
    >>> run = cvi_batch.score("drawn/imagedata/5", "scores", model="model.safetensors", scheduler="sync")
    >>> scores = cvi_batch.read_scores("scores").sort_values("urgency")
    >>> scores.label.tolist(), scores.p_severe.dtype.name
    (['severe', 'severe', 'severe', 'severe'], 'float64')
    """
    import pandas

    results = Results(files.url_of(folder))
    if not files.exists(results.snapshot):
        raise InputError(f"{files.shown(results.url)} has no scores. Give a folder that `score` has published to.")
    has_history = Ledger(results).edition()  # format 1 has none, and so no `first_seen`
    with closing(Worklist(results, photos_only=True)) if has_history else nullcontext() as worklist:
        rows = map(published_form(results, worklist), [pa.table({}), *results.current()])
        table = pa.concat_tables(rows).to_pandas(date_as_object=False)
    return table.astype({"urgency": pandas.CategoricalDtype(list(map(str, Urgency)), ordered=True)})
