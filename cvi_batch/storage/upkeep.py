"""What is done to a folder of scores before it is written to: clearing up, checking its parts, and migrating it."""

from bisect import bisect
from contextlib import suppress

import pyarrow.compute as pc

from cvi_batch.errors import Damaged
from cvi_batch.storage import files, parquet
from cvi_batch.storage.locks import in_turn
from cvi_batch.storage.newest import failed_keys
from cvi_batch.storage.parquet import FORMAT_VERSION, read_header, read_tables, write_tables
from cvi_batch.storage.results import BOOKKEEPING, Results

CHECKED_A_NIGHT = 256  # parts. A million photos make about 16,000, which are then all checked in two months


def recover(results: Results, every_part: bool = False) -> list[str]:
    """Returns any problems. Without `every_part`, each run checks the next few."""
    with in_turn(results.worklist_folder):  # or a list that `review` is writing would pass for a draft
        for folder in ("", "/parts", "/pictures", "/archives", "/runs", "/worklist"):
            files.remove_drafts(results.url + folder)
    if files.exists(results.snapshot) and _fault_in(results.snapshot):
        files.remove(results.snapshot)  # `gather` makes it again
    is_current = files.exists(results.snapshot) and results.format_version() == FORMAT_VERSION
    last_part = results.header().last_part
    old_parts = [name for name in results.parts() if name <= last_part]
    if is_current and not every_part and len(old_parts) > CHECKED_A_NIGHT:
        old_parts = _next_in_turn(results, old_parts)
    problems = _mend(results, old_parts)
    if not is_current:
        _migrate(results)
    return problems


def _next_in_turn(results: Results, parts: list[str]) -> list[str]:
    marker = f"{results.url}/checked.txt"
    last_checked = files.read(marker).decode(errors="replace") if files.exists(marker) else ""
    start = bisect(parts, last_checked)
    due = (parts[start:] + parts[:start])[:CHECKED_A_NIGHT]
    files.write(marker, due[-1])
    return due


def _fault_in(url: str) -> Damaged | None:
    try:
        for table in read_tables(url):  # reading it checks its checksums, which do not cover the names of columns
            if lost := sorted({"source", "image", "status", "run_id", *BOOKKEEPING} - set(table.column_names)):
                raise Damaged(f"{files.shown(url)} is damaged: it has no {', '.join(lost)}.")
    except Damaged as error:
        return error
    return None


def _mend(results: Results, parts: list[str]) -> list[str]:
    faults = {name: fault for name in parts if (fault := _fault_in(results.part_url(name)))}
    for name in faults:
        results.set_aside(name)
    for name in faults:
        _write_again(results, name)
    outcome = "Its current rows are safe, and any grades that were since replaced are lost."
    return [f"{fault} It is now {name}.damaged. {outcome}" for name, fault in faults.items()]


def _write_again(results: Results, part: str) -> None:
    """From the snapshot, so that the parts are still the whole record. It takes its run's rows that no part has."""
    run_id = part.partition(".")[0]
    schema = results.header().schema
    rows = parquet.joined([schema.empty_table(), *(t.filter(pc.field("run_id") == run_id) for t in results.current())])
    for sibling in (name for name in results.parts() if name.startswith(run_id)):
        with suppress(Damaged):  # its own turn will come
            for table in read_tables(results.part_url(sibling), ["key"]):
                rows = rows.filter(~pc.field("key").isin(table["key"]))
    write_tables(results.part_url(part), schema, [rows])


def _migrate(results: Results) -> None:
    """Bring old parts up to date, or pandas could not read them together with new ones.

    The snapshot goes last, so a run that is killed on the way starts this again.
    """
    for url in map(results.part_url, results.parts()):
        with suppress(Damaged):  # a new one, which `gather` sets aside
            if read_header(url).version != FORMAT_VERSION:
                parquet.rewrite(url, lambda rows: rows)
    if files.exists(results.snapshot):  # in format 1, a failure to read a photo replaced its grade
        results.look_again_at({key for table in results.current() for key in failed_keys(table).to_pylist()})
