"""Bring a folder's ledger up to date, and open its worklist."""

from contextlib import closing, suppress
from datetime import date

from cvi_batch.errors import Damaged, InputError
from cvi_batch.review.deciding import close_old_visits
from cvi_batch.review.decisions import Decisions
from cvi_batch.review.ledger import Ledger
from cvi_batch.review.worklist import Worklist
from cvi_batch.storage import files
from cvi_batch.storage.locks import locked
from cvi_batch.storage.parquet import read_tables
from cvi_batch.storage.results import LEAST_SCHEMA, Results, run_day
from cvi_batch.storage.upkeep import recover


def catch_up(results: Results) -> list[str]:
    """Take the snapshot's parts into the ledger. The caller holds the folder's lock. Returns any problems."""
    try:
        Ledger(results).catch_up()
    except Damaged:  # an old part, whose turn to be checked had not come
        problems = recover(results, every_part=True)
        Ledger(results).catch_up()
        return problems
    return []


def upgrade(results: Results) -> list[str]:
    """Before a run adds to a format-1 folder, decide which of its old visits stay open. Returns any problems."""
    if not _needs_upgrade(results):
        return []
    problems = catch_up(results)
    with closing(Worklist(results)) as worklist:
        close_old_visits(worklist, _day_of_last_run(results))
    return problems


def open_worklist(folder: files.PathLike) -> Worklist:
    """It takes the folder's lock only if there is no ledger to read, so it seldom meets a run."""
    results = Results(files.url_of(folder))
    if not results.exists():
        raise InputError(f"{files.shown(results.url)} is no folder of scores. Give the folder that `score` wrote to.")
    with suppress(Damaged):
        if Ledger(results).edition() and not _needs_upgrade(results):
            return Worklist(results)
    with locked(results.url):
        recover(results)
        results.gather(LEAST_SCHEMA)
        upgrade(results)
        catch_up(results)
    return Worklist(results)


def _needs_upgrade(results: Results) -> bool:
    """Only rows from format 1 have no `read_on`, and they are the oldest."""
    if not Decisions(results.url).has_upgrade():
        for part in results.parts():
            with suppress(Damaged):
                for table in filter(len, read_tables(results.part_url(part), ["read_on"])):
                    return bool(table["read_on"].null_count)
    return False


def _day_of_last_run(results: Results) -> date:
    """Of those that had photos. A folder that has since been idle loses none of its last week."""
    return run_day(results.header().last_part.partition(".")[0])
