"""Remove rows from a folder of scores, with all that came of them: decisions, pictures and the lines of runs' CSVs."""

from collections import defaultdict
from collections.abc import Collection

import pyarrow as pa
import pyarrow.csv

from cvi_batch.errors import Damaged
from cvi_batch.review.decisions import Decisions
from cvi_batch.review.ledger import Ledger, Who, content_of
from cvi_batch.storage import files
from cvi_batch.storage.hashes import photo_key
from cvi_batch.storage.parquet import read_tables
from cvi_batch.storage.pictures import Pictures
from cvi_batch.storage.results import TEXT, Results, run_number, with_keys
from cvi_batch.storage.spreadsheet import readings_of, write_csv

type Rows = Collection[tuple[int, str]]  # keys and run ids


def erase(results: Results, rows: Rows) -> None:
    """The ledger then has to be made again. The rows go last: if this is cut short, they say what else is left."""
    if rows:
        Ledger(results).discard()  # from here on, no decision is taken
        _erase_decisions(results, rows)
        _erase_from_runs(results, rows)
        Pictures(results.url).purge(rows)
    results.purge(rows)


def _erase_decisions(results: Results, rows: Rows) -> None:
    """A photo that was filed under the wrong patient keeps those that were taken for the right one."""
    going: dict[tuple[int, int], set[str]] = defaultdict(set)  # the patients that each sighting's rows name
    staying: dict[tuple[int, int], set[str]] = defaultdict(set)
    for url in results.every_file():
        for table in with_keys(read_tables(url), {key for key, _ in rows}):
            for row in table.to_pylist():
                side = going if (row["key"], row["run_id"]) in rows else staying
                side[row["key"], content_of(row)].add(Who.of(row).patient)

    def is_gone(key: int, content: int, patient: str) -> bool:
        return (key, content) in going and patient not in staying.get((key, content), ())

    decisions = Decisions(results.url)
    with decisions.lock():
        try:
            decisions.purge(is_gone)
        except Damaged as error:
            raise Damaged(f"{error} It cannot be searched. Restore it or delete it, and run this again.") from error


def _erase_from_runs(results: Results, rows: Rows) -> None:
    first_run = min(run_number(run_id) for _, run_id in rows)
    for name in files.names_in(f"{results.url}/runs"):
        if name.endswith(".csv") and name.partition("-")[0].isdecimal() and run_number(name) >= first_run:
            url = f"{results.url}/runs/{name}"
            try:
                _erase_lines(url, rows)
            except pa.ArrowException, KeyError:  # it cannot be searched, so it cannot be kept
                files.remove(url)


def _erase_lines(url: str, rows: Rows) -> None:
    text = pa.py_buffer(files.read(url))
    parsing = pyarrow.csv.ParseOptions(newlines_in_values=True)
    names = pyarrow.csv.open_csv(text, parse_options=parsing).schema.names
    as_text = pyarrow.csv.ConvertOptions(
        column_types=dict.fromkeys(names, TEXT), strings_can_be_null=True, null_values=[""]
    )
    table = pyarrow.csv.read_csv(text, parse_options=parsing, convert_options=as_text)
    run_ids = {run_id for _, run_id in rows}

    def stays(source: str, image: str, run_id: str) -> bool:
        keys = (photo_key(source, name) for name in readings_of(image))
        return run_id not in run_ids or all((key, run_id) not in rows for key in keys)

    kept = list(map(stays, *(table[name].to_pylist() for name in ("source", "image", "run_id")), strict=True))
    if not all(kept):
        write_csv(url, table.schema, [table.filter(kept)])
