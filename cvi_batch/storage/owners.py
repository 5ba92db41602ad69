"""Whose a new file is. An output is its owner's alone, unless it has been shared with a group.

What root writes into a service user's scores or store must stay that user's, or the next night cannot read it.
"""

import os
from contextlib import suppress
from pathlib import Path

from cvi_batch.errors import InputError

SIGNS_OF_AN_OUTPUT = (".lock", "current.parquet", "zarr.json")
SHARED = ".shared"  # an empty file, whose group is the one that may read its folder
DEEPEST = 2  # folders, from an output to any of its files


def is_root() -> bool:
    return hasattr(os, "geteuid") and os.geteuid() == 0


def hand_over(made: Path | int, place: Path) -> None:
    """Give a new file, by its path or handle, the owner and the group of the output around its `place`."""
    around = (place.parent.resolve() / place.name).parents[:DEEPEST]  # a link out of the output leads to no output
    if is_root():
        outputs = [folder for folder in around if any((folder / sign).exists() for sign in SIGNS_OF_AN_OUTPUT)]
        owner = next((path.stat() for path in (*reversed(outputs), place) if path.exists()), None)
        if owner and owner.st_uid != 0:
            os.chown(made, owner.st_uid, owner.st_gid, follow_symlinks=isinstance(made, int))
    for group in map(_group_of, around):
        if group is not None:
            _let_read(made, place, group)


def group_named(name: str) -> int:
    import grp  # which Windows lacks

    try:
        group = int(name) if name.isdecimal() else grp.getgrnam(name).gr_gid
    except KeyError:
        raise InputError(f"There is no group '{name}' on this machine.") from None
    if not is_root() and group not in (os.getegid(), *os.getgroups()):
        raise InputError(f"This account is not in the group '{name}', so it cannot share files with it.")
    return group


def share(output: Path, group: int | None) -> None:
    """Let a group read all of an output, from now on. None takes that back.

    The marker changes last, so a run that is killed on the way starts this again.
    """
    marker = output / SHARED
    if group == _group_of(output):
        return
    for path in (output, *output.glob("*"), *output.glob("*/*")):
        if not path.is_symlink() and not path.parent.is_symlink() and path != marker:
            with suppress(FileNotFoundError):  # a draft of `review`'s
                _let_read(path, path, group)
    marker.unlink(missing_ok=True)
    if group is not None:
        marker.touch(0o600)
        os.chown(marker, output.stat().st_uid if is_root() else -1, group)


def _group_of(folder: Path) -> int | None:
    """Anyone can put a file in /tmp, so only the folder's own owner can share it."""
    with suppress(OSError):
        marker = (folder / SHARED).lstat()
        return marker.st_gid if marker.st_uid == folder.stat().st_uid else None
    return None


def _let_read(made: Path | int, place: Path, group: int | None) -> None:
    """Whoever can read a lock can take it, and so stop every night."""
    if place.name == ".lock":
        return
    if group is not None:
        os.chown(made, -1, group)
    mode = 0o750 if place.is_dir() else 0o640
    os.chmod(made, mode if group is not None else mode & 0o700)  # noqa: PTH101, since it may be a handle
