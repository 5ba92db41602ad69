"""How Zarr and xarray reach a store, on any file system."""

import asyncio
from typing import Any

from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper
from zarr.storage import FsspecStore

from cvi_batch.storage.systems import has_folders, is_remote, locate, options

# Zarr would make its requests from many threads at once, on a connection that can take one.
_ONE_AT_A_TIME = asyncio.Semaphore(1)


def zarr_place(url: str, read_only: bool = False) -> dict[str, Any]:
    """The arguments that name it."""
    system, path = locate(url)
    if not is_remote(url) or not has_folders(system):
        return {"store": url, "storage_options": options(url) or None}
    in_turn = AsyncFileSystemWrapper(system, asynchronous=True, semaphore=_ONE_AT_A_TIME)
    return {"store": _InFolders(in_turn, read_only, path)}


class _InFolders(FsspecStore):
    """Zarr takes every remote system for an object store. SFTP and the like need each array's folder made."""

    async def set(self, key: str, *arguments: Any, **options: Any) -> None:
        folder, _, name = f"{self.path}/{key}".rpartition("/")
        if name == "zarr.json":
            await self.fs._makedirs(folder, exist_ok=True)
        await super().set(key, *arguments, **options)
