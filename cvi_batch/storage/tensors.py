"""Named arrays with a JSON header, as checksummed safetensors bytes."""

import json
from hashlib import sha256
from typing import Any

import numpy as np
import safetensors.numpy

from cvi_batch.errors import InputError
from cvi_batch.learning.fitted import Arrays
from cvi_batch.storage.hashes import spelt

FORMAT_VERSION = 2
OUR_METADATA = "cvi_batch"


def pack(header: dict[str, Any], arrays: Arrays) -> bytes:
    # safetensors scrambles an array that is not C-contiguous.
    arrays = {name: np.array(array, order="C") for name, array in arrays.items()}
    header = {"format_version": FORMAT_VERSION} | header
    signed = header | {"checksum": _checksum(header, arrays)}
    return safetensors.numpy.save(arrays, {OUR_METADATA: json.dumps(signed)})


def unpack(data: bytes, name: str) -> tuple[dict[str, Any], Arrays]:
    """`name` is what an error calls the file."""
    try:
        arrays = safetensors.numpy.load(data)
        header = json.loads(_metadata(data)[OUR_METADATA])
        version = header["format_version"]
        checksum = header.pop("checksum")
    except (safetensors.SafetensorError, KeyError, ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{name} is not a cvi-batch model file, or is cut short.") from error
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(f"{name} has model format {version}, and this release reads 1 to {FORMAT_VERSION}.")
    if checksum != _checksum(header, arrays):
        raise InputError(f"{name} is damaged: its checksum does not match.")
    return header, arrays


def _metadata(data: bytes) -> dict[str, str]:
    """safetensors reads this only from a path. The file starts with the length of its JSON, in eight bytes."""
    length = int.from_bytes(data[:8], "little")
    return json.loads(data[8 : 8 + length])["__metadata__"]


def _checksum(header: dict[str, Any], arrays: Arrays) -> str:
    checksum = sha256(json.dumps(header).encode())
    for name, array in sorted(arrays.items()):
        checksum.update(f"{name}{array.dtype.name}{spelt(array.shape)}".encode() + array.tobytes())
    return checksum.hexdigest()
