"""CSV that is safe to open in a spreadsheet."""

import re
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from cvi_batch.storage import files

FORMULA = r"^\s*[=+\-@]|^[\t\r]"
NUMBER = r"^[+-]?\d+([.,]\d+)?$"


def write_csv(url: str, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    header = pa.schema(zip(_as_text(pa.array(schema.names)).to_pylist(), schema.types, strict=True))
    with files.publish(url) as file, pyarrow.csv.CSVWriter(file, header) as writer:
        for table in tables:
            columns = [_as_text(column) if column.type == pa.string() else column for column in table.columns]
            writer.write_table(pa.table(columns, schema=header))


def readings_of(cell: str) -> set[str]:
    """What a cell of ours may stand for: itself, or what follows our apostrophe."""
    return {cell, cell[1:]} if cell.startswith("'") and re.match(FORMULA, cell[1:]) else {cell}


def _as_text(column: pa.Array) -> pa.Array:
    like_a_formula = pc.match_substring_regex(column, FORMULA)
    if not pc.any(like_a_formula).as_py():
        return column
    risky = pc.and_not(like_a_formula, pc.match_substring_regex(column, NUMBER))
    return pc.if_else(risky, pc.binary_join_element_wise("'", column, ""), column)
