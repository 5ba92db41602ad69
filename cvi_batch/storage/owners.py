"""What root writes into a service user's scores or store must stay that user's, or the next night cannot read it."""

import os
from pathlib import Path

SIGNS_OF_AN_OUTPUT = (".lock", "current.parquet", "zarr.json")
DEEPEST = 2  # folders, from an output to any of its files


def is_root() -> bool:
    return hasattr(os, "geteuid") and os.geteuid() == 0


def hand_over(made: Path | int, place: Path) -> None:
    """Give a new file, by its path or handle, to the owner of the output around its `place`, or of what is there."""
    if not is_root():
        return
    around = (place.parent.resolve() / place.name).parents[:DEEPEST]  # a link out of the output leads to no output
    outputs = [folder for folder in around if any((folder / sign).exists() for sign in SIGNS_OF_AN_OUTPUT)]
    owner = next((path.stat() for path in (*outputs, place) if path.exists()), None)
    if owner and owner.st_uid != 0:
        os.chown(made, owner.st_uid, owner.st_gid, follow_symlinks=isinstance(made, int))
