"""What root writes into a service user's scores or store must stay that user's, or the next night cannot read it."""

import os
from pathlib import Path

SIGNS_OF_AN_OUTPUT = (".lock", "current.parquet", "zarr.json")
DEEPEST = 2  # folders, from an output to any of its files


def is_root() -> bool:
    return hasattr(os, "geteuid") and os.geteuid() == 0


def hand_over(made: Path | int, place: Path) -> None:
    """Give a new file, by its path or handle, to the owner of what is at its `place`, or of the output around that."""
    if not is_root():
        return
    outputs = [folder for folder in place.parents[:DEEPEST] if any((folder / n).exists() for n in SIGNS_OF_AN_OUTPUT)]
    if model := next((path for path in (*reversed(outputs), place) if path.exists()), None):
        owner = model.stat()
        if owner.st_uid != 0:
            os.chown(made, owner.st_uid, owner.st_gid, follow_symlinks=isinstance(made, int))
