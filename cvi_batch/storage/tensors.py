"""Nested tables of arrays with a JSON header, as checksummed safetensors bytes."""

import json
from collections.abc import Iterator
from hashlib import sha256
from typing import Any

import numpy as np
import safetensors.numpy

from cvi_batch.errors import InputError
from cvi_batch.learning.arrays import Arrays

FORMAT_VERSION = 2


def pack(header: dict[str, Any], arrays: Arrays) -> bytes:
    # safetensors scrambles an array that is not C-contiguous.
    tensors = {name: np.array(array, order="C") for name, array in _flatten(arrays)}
    header = {"format_version": FORMAT_VERSION} | header
    return safetensors.numpy.save(tensors, {"cvi_batch": json.dumps(header | {"checksum": _checksum(header, tensors)})})


def unpack(data: bytes, name: str) -> tuple[dict[str, Any], Arrays]:
    try:
        tensors = safetensors.numpy.load(data)
        metadata = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])["__metadata__"]
        header = json.loads(metadata["cvi_batch"])
        version, checksum = header["format_version"], header.pop("checksum")
    except (safetensors.SafetensorError, KeyError, ValueError) as error:
        raise InputError(f"{name} is not a cvi-batch model file, or is cut short.") from error
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(f"{name} has model format {version}, and this release reads 1 to {FORMAT_VERSION}.")
    if checksum != _checksum(header, tensors):
        raise InputError(f"{name} is damaged: its checksum does not match.")
    arrays: Arrays = {}
    for path, array in sorted(tensors.items()):
        *parents, leaf = path.split("/")
        table = arrays
        for parent in parents:
            table = table.setdefault(parent, {})
        table[leaf] = array
    return header, arrays


def _flatten(arrays: Arrays, prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    for name, value in arrays.items():
        yield from (_flatten(value, f"{prefix}{name}/") if isinstance(value, dict) else [(prefix + name, value)])


def _checksum(header: dict[str, Any], tensors: dict[str, np.ndarray]) -> str:
    checksum = sha256(json.dumps(header).encode())
    for name, array in sorted(tensors.items()):
        checksum.update(f"{name}{array.dtype}{array.shape}".encode() + array.tobytes())
    return checksum.hexdigest()
